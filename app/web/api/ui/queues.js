// The queue tree. It arrives whole, so it is folded, searched and paged here.

import { pageOptions, pager, picker, searchBox, shownResources } from "./controls.js";
import { h } from "./dom.js";
import { amount, duration, number, shortName } from "./format.js";
import * as parts from "./parts.js";
import { address, adjust, currentRoute } from "./route.js";

const TROUBLES = {
  max: (resource) => `at its max of ${resource}`,
  limit: (resource) => `a user or group at its limit of ${resource}`,
  guarantee: (resource) => `under its guarantee of ${resource}`,
};
const OUTSIDE = { rejected: "Rejected pods", no_queue: "Pods in no queue" };

const folded = new Set();

export const queues = {
  title: "Queues",
  load: (get) => get("queues"),
  draw(root, summary) {
    const { search = "", offset, limit } = pageOptions();
    const { show } = currentRoute();
    const wanted = search.toLowerCase().split(/\s+/).filter(Boolean);
    const isNarrowed = wanted.length > 0 || Boolean(show);
    const matches = (queue) => (!show || isInTrouble(queue)) && wanted.every((word) => wordsOf(queue).includes(word));
    const rows = queueRows(root, isNarrowed && matches);
    const items = rows.slice(offset, offset + limit);
    const { names, control } = shownResources(summary);
    const choice = picker("Queues to show", "show", [["", "All queues"], ["trouble", "In trouble"]]);
    return parts.card(
      "Queues",
      [queueLegend(), choice, control, searchBox("Search queues")],
      queueTable(items, names, summary, !isNarrowed && !offset),
      pager({ total: rows.length, offset, items }),
    );
  },
};

export const queueLegend = () => parts.legend(["accent", "used"], ["wait", "at its max"], ["tick", "guaranteed"]);
export const isInTrouble = (queue) => queue.troubles.length > 0;

/** Depth first. With `matches`, it keeps the queues that pass and their ancestors, and nothing is folded. */
export function queueRows(root, matches) {
  function visit(queue, depth, inherited) {
    const ceiling = { ...inherited };
    for (const [name, max] of Object.entries(queue.max)) ceiling[name] = Math.min(max, ceiling[name] ?? max);
    const open = Boolean(matches) || !folded.has(queue.path);
    const below = open ? queue.children.flatMap((child) => visit(child, depth + 1, ceiling)) : [];
    return below.length || !matches || matches(queue) ? [{ ...queue, depth, ceiling, open }, ...below] : [];
  }
  return visit(root, 0, {});
}

/** `withOutside` adds the pods that no queue counts, so that the columns add up to the cluster. */
export function queueTable(rows, resources, summary, withOutside) {
  const outside = summary.parts
    .filter((part) => withOutside && part.name in OUTSIDE && part.running + part.starting + part.waiting > 0)
    .map((part) => ({ ...part, path: part.name, guaranteed: {}, max: {}, ceiling: summary.capacity }));
  const unplaced = outside.find((part) => part.name === "rejected");
  if (unplaced) unplaced.applications = summary.applications - rows[0].applications;
  const columns = [
    { title: "Queue", style: "tree", cell: (row) => (row.children ? branch(row) : h("div.branch", h("span.fold"), OUTSIDE[row.name])) },
    ...resources.map((name) => ({ title: name, style: "gauge", cell: (row) => usage(row, name, summary) })),
    { title: "Applications", style: "figure", cell: applications },
    { title: "Waiting", style: "figure", cell: waiting },
  ];
  return parts.table(columns, [...rows, ...outside], (row) => row.path, "No queues.");
}

function marks({ state, dynamic, draining, weight, halfLife, decayedShare, children, troubles }) {
  return [
    state !== "open" && [state, "bad"],
    dynamic && ["dynamic"],
    draining && ["draining", "wait"],
    weight !== 1 && [`weight ${number(weight)}`],
    halfLife && children.length > 0 && [`half-life ${duration(halfLife)}`],
    decayedShare !== null && [`recent share ${Math.round(100 * decayedShare)}%`],
    ...troubles.map(({ kind, resource }) => kind in TROUBLES && [TROUBLES[kind](resource), "wait"]),
  ].filter(Boolean);
}

const wordsOf = (queue) => [queue.path, ...marks(queue).map(([text]) => text)].join(" ").toLowerCase();

// A row with no `depth` stands outside the tree, and so has its whole path.
function branch(queue) {
  const { path, name, depth, open, children } = queue;
  function onclick() {
    if (!folded.delete(path)) folded.add(path);
    adjust({});
  }
  const fold = h("button.fold", { onclick, "aria-expanded": String(open), "aria-label": `Queues under ${path}` });
  const link = h("a", { href: address({ view: "applications", queue: path }), title: path }, depth === undefined ? path : name);
  return h(
    "div.branch",
    { "--depth": depth },
    children.length && depth !== undefined ? fold : h("span.fold"),
    h("div.marked", link, marks(queue).map((mark) => parts.badge(...mark))),
  );
}

// A bar is as long as the most that the queue could have: the tightest max at or above it.
function usage(queue, name, { usable, flavors }) {
  const [used, guaranteed, max] = [queue.used[name] ?? 0, queue.guaranteed[name], queue.max[name]];
  const isRoot = queue.path === "root";
  const shown = (value) => amount(name, value, used, guaranteed, max);
  return [
    parts.meter(queue.ceiling[name], [[!isRoot && used >= max ? "wait" : "accent", used]], guaranteed),
    parts.note(
      h("strong", shown(used)),
      max === undefined ? " used" : ` of ${shown(max)}${isRoot ? "" : " max"}`,
      isRoot && (usable[name] ?? 0) < max && ` · ${shown(usable[name])}\u00a0usable`,
      guaranteed > 0 && ` · ${shown(guaranteed)}\u00a0guaranteed`,
    ),
    !isRoot && parts.note(flavors.filter(({ resource }) => resource === name).flatMap((flavor) => flavorUse(queue, flavor.name)).join(", ")),
  ];
}

function flavorUse({ used, max }, name) {
  const limit = name in max ? `\u00a0of\u00a0${number(max[name])}` : "";
  return used[name] || limit ? [`${shortName(name)}\u00a0${number(used[name] ?? 0)}${limit}`] : [];
}

function applications({ applications, runningApplications, maxApplications }) {
  const limit = maxApplications > 0 && parts.note(`${number(runningApplications)} of ${number(maxApplications)} run`);
  return applications !== undefined && [number(applications), limit];
}

function waiting({ path, name, children, waiting }) {
  const link = children
    ? { href: address({ view: "waiting", queue: path }), title: `Pods that wait in ${path}` }
    : { href: address({ view: "waiting", part: name }), title: `${OUTSIDE[name]} that wait` };
  return waiting ? h("a.badge.wait", link, number(waiting)) : parts.note("0");
}
