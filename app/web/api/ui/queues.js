// The queue tree. It arrives whole, so it is folded, searched and paged here.

import { h } from "./dom.js";
import { amount, number } from "./format.js";
import * as parts from "./parts.js";
import { address, adjust } from "./route.js";

const folded = new Set();

export const queues = {
  title: "Queues",
  load: (get) => get("queues"),
  draw(root, { capacity }) {
    const { search, offset, limit } = parts.pageOptions();
    const rows = queueRows(root, search);
    const items = rows.slice(offset, offset + limit);
    const { names, control } = parts.shownResources(capacity);
    const controls = [queueLegend(), control, parts.searchBox("Search queues")];
    return parts.card("Queues", controls, queueTable(items, names), parts.pager({ total: rows.length, offset, items }));
  },
};

export const queueLegend = () => parts.legend(["accent", "used"], ["wait", "at its max"], ["tick", "guaranteed"]);

/** Depth first. A search keeps the queues that match and their ancestors. */
export function queueRows(root, search = "") {
  const wanted = search.toLowerCase();
  function visit(queue, depth, inherited) {
    const ceiling = { ...inherited };
    for (const [name, max] of Object.entries(queue.max)) ceiling[name] = Math.min(max, ceiling[name] ?? max);
    const open = wanted !== "" || !folded.has(queue.path);
    const below = open ? queue.children.flatMap((child) => visit(child, depth + 1, ceiling)) : [];
    return below.length || queue.path.includes(wanted) ? [{ ...queue, depth, ceiling, open }, ...below] : [];
  }
  return visit(root, 0, {});
}

export function queueTable(rows, resources) {
  const columns = [
    { title: "Queue", cell: branch },
    ...resources.map((name) => ({ title: name, style: "gauge", cell: (queue) => usage(queue, name) })),
    { title: "Applications", style: "figure", cell: applications },
    { title: "Waiting", style: "figure", cell: waiting },
  ];
  return parts.table(columns, rows, (queue) => queue.path, "No queues on this page.");
}

function branch({ path, name, depth, open, children, dynamic, draining }) {
  function onclick() {
    if (!folded.delete(path)) folded.add(path);
    adjust({});
  }
  const fold = h("button.fold", { onclick, "aria-expanded": String(open), "aria-label": `Queues under ${path}` });
  return h(
    "div.branch",
    { "--depth": depth },
    children.length ? fold : h("span.fold"),
    h("a", { href: address({ view: "applications", queue: path }), title: path }, name),
    dynamic && parts.badge("dynamic"),
    draining && parts.badge("draining", "wait"),
  );
}

// A bar is as long as the most that the queue could have: the tightest max at or above it.
function usage(queue, name) {
  const [used, guaranteed, max] = [queue.used[name] ?? 0, queue.guaranteed[name], queue.max[name]];
  return [
    parts.meter(queue.ceiling[name], [[queue.depth && used >= max ? "wait" : "accent", used]], guaranteed),
    parts.note(
      h("strong", amount(name, used)),
      max === undefined ? " used" : ` of ${amount(name, max)}${queue.depth ? " max" : ""}`,
      guaranteed > 0 && ` · ${amount(name, guaranteed)}\u00a0guaranteed`,
    ),
  ];
}

function applications({ applications, runningApplications, maxApplications }) {
  const limit = maxApplications > 0 && parts.note(`${number(runningApplications)} of ${number(maxApplications)} run`);
  return [number(applications), limit];
}

function waiting({ path, waiting }) {
  const link = { href: address({ view: "waiting", queue: path }), title: `Pods that wait in ${path}` };
  return waiting ? h("a.badge.wait", link, number(waiting)) : parts.note("0");
}
