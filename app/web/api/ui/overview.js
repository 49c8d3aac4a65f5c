// The first view: the headline figures, the last hour, and the top of each list.

import { h } from "./dom.js";
import { amount, count, number, words } from "./format.js";
import { preemptionTable, waitingTable } from "./lists.js";
import { card, note, shownResources } from "./parts.js";
import { plot } from "./plot.js";
import { queueLegend, queueRows, queueTable } from "./queues.js";
import { address } from "./route.js";

const QUEUES_SHOWN = 12;
const ROWS_SHOWN = 5;
const HISTORY_SECONDS = 3600;

let samples = [];

export const overview = {
  title: "Overview",
  async load(get) {
    const [root, waiting, preemptions, history] = await Promise.all([
      get("queues"),
      get("waiting", { limit: ROWS_SHOWN }),
      get("preemptions", { limit: ROWS_SHOWN }),
      get("history", { since: samples.at(-1)?.at }),
    ]);
    const all = [...samples, ...history.samples];
    samples = all.filter(({ at }) => at > all.at(-1).at - HISTORY_SECONDS);
    return { root, waiting, preemptions };
  },
  draw({ root, waiting, preemptions }, summary) {
    const { names } = shownResources(summary.capacity);
    const rows = queueRows(root);
    const timeline = [...samples, { ...summary, at: summary.now }];
    const more = (view, total, shown) => total > shown && h("a", { href: address({ view }) }, `All ${number(total)}`);
    return [
      h("div.columns", { "--least": "10rem" }, tiles(summary)),
      h("div.columns", { "--least": "25rem" }, plots(timeline, names)),
      card("Queues", [queueLegend(), more("queues", rows.length, QUEUES_SHOWN)], queueTable(rows.slice(0, QUEUES_SHOWN), names)),
      card("Waiting longest", more("waiting", waiting.total, ROWS_SHOWN), waitingTable(waiting.items, summary.now)),
      card("Recent preemptions", more("preemptions", preemptions.total, ROWS_SHOWN), preemptionTable(preemptions.items, summary.now)),
    ];
  },
};

function tiles(summary) {
  const tile = (view, title, figure, detail) =>
    h("a.card.tile", { href: address({ view }) }, note(title), h("strong", number(figure)), note(detail));
  const [commonest] = Object.entries(summary.waitingByReason).sort(([, a], [, b]) => b - a);
  const reason = commonest ? `${words(commonest[0])}: ${number(commonest[1])}` : "Nothing is blocked";
  return [
    tile("applications", "Running pods", summary.running, count(summary.applications, "application")),
    tile("waiting", "Waiting pods", summary.waiting, reason),
    tile("nodes", "Nodes", summary.nodes, `${count(summary.holds, "hold")}, ${count(summary.reservations, "reservation")}`),
    tile("preemptions", "Preemptions", summary.preemptions, "Since Usher started"),
  ];
}

function plots(timeline, [cpu, memory, third]) {
  const pods = [
    { name: "running", tone: "good", read: (sample) => sample.running },
    { name: "waiting", tone: "wait", read: (sample) => sample.waiting },
  ];
  function usage(name) {
    const series = [["used", "accent"], ["pending", "wait"], ["capacity", "limit"]].map(([field, tone]) => (
      { name: field, tone, read: (sample) => sample[field][name] ?? 0 }
    ));
    return plot(name, timeline, series, (value) => amount(name, value));
  }
  return [plot("Pods", timeline, pods, number), usage(cpu), usage(third ?? memory)];
}
