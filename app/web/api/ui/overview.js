// The first view: the headline figures, the last hour, and the top of each list.

import { shownResources } from "./controls.js";
import { h } from "./dom.js";
import { amount, count, number, words } from "./format.js";
import { preemptionTable, waitingTable } from "./lists.js";
import { nodeStates } from "./nodes.js";
import { card, meter, note, PARTS, table } from "./parts.js";
import { plot } from "./plot.js";
import { isInTrouble, queueLegend, queueRows, queueTable } from "./queues.js";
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
      get("waiting", { limit: ROWS_SHOWN, unmanaged: true }),
      get("preemptions", { limit: ROWS_SHOWN }),
      get("history", { since: samples.at(-1)?.at }),
    ]);
    const all = [...samples, ...history.samples];
    samples = all.filter(({ at }) => at > all.at(-1).at - HISTORY_SECONDS);
    return { root, waiting, preemptions, samples };
  },
  draw({ root, waiting, preemptions, samples }, summary) {
    const { names, control } = shownResources(summary);
    const more = (view, total, shown) => total > shown && h("a", { href: address({ view }) }, `All ${number(total)}`);
    return [
      h("div.columns", { "--least": "10rem" }, tiles(summary)),
      h("div.columns", { "--least": "22rem" }, plots([...samples, present(summary, names)], names)),
      summary.flavors.length > 0 && card("Flavors", [], flavorTable(summary)),
      card("Queues", [queueLegend(), control, more("queues", summary.queues, QUEUES_SHOWN)], queueTable(firstQueues(root, summary), names, summary, true)),
      card("Waiting longest", more("waiting", waiting.total, ROWS_SHOWN), waitingTable(waiting.items, summary.now)),
      card("Recent preemptions", more("preemptions", preemptions.total, ROWS_SHOWN), preemptionTable(preemptions.items, summary.now)),
    ];
  },
};

const sum = (parts, read) => parts.reduce((total, part) => total + (read(part) ?? 0), 0);

/** The tree if it fits. Else root, then the queues in trouble, then those with the most waiting and running pods. */
function firstQueues(root, summary) {
  if (summary.queues <= QUEUES_SHOWN) return queueRows(root);
  const [top, ...rest] = queueRows(root, () => true).map((queue) => ({ ...queue, depth: undefined }));
  rest.sort((a, b) => isInTrouble(b) - isInTrouble(a) || b.waiting - a.waiting || (b.used.pods ?? 0) - (a.used.pods ?? 0));
  return [top, ...rest].slice(0, QUEUES_SHOWN);
}

function tiles(summary) {
  const tile = (view, title, figure, ...details) =>
    h("a.card.tile", { href: address({ view }) }, note(title), h("strong", number(figure)), details.map((text) => text && note(text)));
  const total = (field) => sum(summary.parts, (part) => part[field]);
  const split = (field) => summary.parts.filter((part) => part[field]).map((part) => `${number(part[field])} ${PARTS[part.name]}`).join(", ");
  const [commonest] = Object.entries(summary.waitingByReason).sort(([, a], [, b]) => b - a);
  const starting = total("starting") > 0 && `${number(total("starting"))} more with room, not bound yet`;
  const isCalm = !total("waiting") && !starting && !summary.problems.length;
  const reason = commonest ? `${words(commonest[0])}: ${number(commonest[1])}` : isCalm && "Nothing is blocked";
  return [
    tile("applications", "Running pods", total("running"), split("running"), count(summary.applications, "application")),
    tile("waiting", "Waiting pods", total("waiting"), split("waiting"), reason, starting),
    tile("nodes", "Nodes", summary.nodes, nodeStates(summary), `${count(summary.holds, "hold")}, ${count(summary.reservations, "reservation")}`),
    tile("preemptions", "Preemptions", summary.preemptions, "Since Usher started"),
  ];
}

function flavorTable({ flavors, capacity, usable, used, pending }) {
  function inUse({ name }) {
    const [all, fit, taken] = [capacity, usable, used].map((amounts) => amounts[name] ?? 0);
    return [meter(all, [["accent", taken]]), note(h("strong", number(taken)), ` of ${number(all)}`, fit < all && ` · ${number(fit)}\u00a0usable`)];
  }
  const columns = [
    { title: "Flavor", style: "name", cell: ({ name, resource }) => [h("a", { href: address({ view: "nodes", search: name }) }, name), note(resource)] },
    { title: "Used", style: "prose", cell: inUse },
    { title: "Pending on it alone", style: "figure", cell: ({ name }) => number(pending[name] ?? 0) },
  ];
  return table(columns, flavors, (flavor) => flavor.name);
}

/** The overview in the shape of a sample. */
function present({ now, used, usable, parts }, names) {
  return {
    at: now,
    used,
    usable,
    pendingInAll: Object.fromEntries(names.map((name) => [name, sum(parts, (part) => part.pending[name])])),
    runningInAll: sum(parts, (part) => part.running),
    waitingInAll: sum(parts, (part) => part.waiting),
  };
}

function plots(samples, names) {
  const pods = [
    { name: "running", tone: "good", read: (sample) => sample.runningInAll },
    { name: "waiting", tone: "wait", read: (sample) => sample.waitingInAll },
  ];
  function usage(name) {
    const series = [
      { name: "used", tone: "accent", read: (sample) => sample.used[name] ?? 0 },
      { name: "pending", tone: "wait", read: (sample) => sample.pendingInAll[name] ?? 0 },
      { name: "usable", tone: "limit", read: (sample) => sample.usable[name] ?? 0 },
    ];
    return plot(name, samples, series, (...values) => amount(name, ...values));
  }
  return [plot("Pods", samples, pods, number), names.map(usage)];
}
