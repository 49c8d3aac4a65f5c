// Jobs on one time axis: what runs and until when, what has reserved room, and when the rest is expected to start.

import { loadInQueue, pager, queueFilter, searchBox } from "./controls.js";
import { h } from "./dom.js";
import { amounts, count, duration, moment, percent } from "./format.js";
import { card, explainLink, legend, note, queueLink, table } from "./parts.js";

const TONES = { running: "good", reserved: "held", waiting: "wait" };
const LEAST_SECONDS = 600;
const TICKS = 4;

export const timeline = {
  title: "Timeline",
  load: (get) => loadInQueue(get, "timeline"),
  draw(page, { now }) {
    const span = spanOf(page.items, now);
    const name = (job) => [explainLink(`${job.namespace}/${job.pod}`, job.application), note(queueLink(job.queue))];
    const columns = [
      { title: "Job", style: "name", cell: name },
      { title: "Pods", style: "name", cell: (job) => [count(job.pods, "pod"), note(amounts(job.request))] },
      { title: axis(span), label: "", style: "track", cell: (job) => [bar(job, span), note(caption(job, now))] },
    ];
    const key = legend(["good", "running"], ["held", "reserved"], ["wait", "expected"], ["tick", "now"]);
    const rows = table(columns, page.items, (job) => `${job.namespace}/${job.application} ${job.state}`, "Nothing runs or waits in a queue.");
    return card("Timeline", [key, queueFilter(), searchBox("Search jobs")], rows, pager(page));
  },
};

// The future has most of the width, however long ago some job began.
function spanOf(jobs, now) {
  const ahead = 1.05 * Math.max(LEAST_SECONDS, ...jobs.map(({ start, end }) => (end ?? start ?? now) - now));
  return { from: now - ahead / (TICKS - 1), now, to: now + ahead };
}

function axis({ from, now, to }) {
  const times = Array.from({ length: TICKS }, (_, index) => from + ((to - from) * index) / TICKS);
  return h("div.axis", times.map((time, index) => h("span", index === 1 ? "now" : moment(time, now))));
}

function bar({ state, start, end }, { from, now, to }) {
  const left = Math.max(start, from);
  const isOpen = end === null || end < now;
  const place = { "--at": percent(left - from, to - from), "--size": percent((isOpen ? to : end) - left, to - from) };
  return h(
    "div.lane",
    start !== null && h("i", { class: `${TONES[state]} ${isOpen ? "open" : ""}`, ...place }),
    h("b", { "--at": percent(now - from, to - from) }),
  );
}

function caption({ state, start, end, startUnknown, nodes }, now) {
  if (state === "running") {
    const left = end === null ? "no run time given" : end < now ? `${duration(now - end)} past its run time` : `ends in ${duration(end - now)}`;
    return `Running for ${duration(now - start)}, ${left}`;
  }
  const room = state === "reserved" ? `Reserved ${nodes ? count(nodes, "node") : "quota"}` : "Waiting";
  if (start === null) return `${room}, start unknown: ${startUnknown}`;
  return `${room}, starts in ${duration(start - now)} at ${moment(start, now)}${end === null ? "" : ` for ${duration(end - start)}`}`;
}
