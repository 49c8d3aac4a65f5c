// The pieces that several views share.

import { h } from "./dom.js";
import { count, duration, number, percent } from "./format.js";
import { address, currentRoute, withPanel } from "./route.js";

export const PARTS = { queues: "in queues", rejected: "rejected", no_queue: "in no queue" };
const FILTERS = ["search", "offset", "queue", "reason", "part", "show"];

export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const note = (...text) => h("div.note", text);
export const fullName = ({ namespace, name }) => `${namespace}/${name}`;
export const queueLink = (queue) => queue && h("a", { href: address({ view: "applications", queue }) }, queue);

const panelLink = (panel, text) => h("a", { href: address(withPanel(panel)), "aria-haspopup": "dialog" }, text);
export const explainLink = (pod, text = pod) => panelLink({ pod }, text);
export const nodeLink = (node, text = node) => node && panelLink({ node }, text);

export function card(title, controls, ...content) {
  return h("section.card", { key: title }, h("div.heading", h("h2", title), controls), content);
}

export const section = (title, content) => content && h("section", { key: title }, h("h3", title), content);

/** A column is `{title, cell, style}`, where `cell` describes one item and `style` is a class.
 *  On a phone each cell has its `label` above it, which is the title unless it is given. */
export function table(columns, items, keyOf, whenEmpty) {
  if (!items.length) return h("p.empty", nothingMatches() || whenEmpty);
  const titles = columns.map(({ title, style }) => h("th", { scope: "col", class: style }, title));
  const cells = (item) => columns.map(({ title, label = title, cell, style }) => h("td", { class: style, "data-label": label }, [cell(item)]));
  const rows = items.map((item) => h("tr", { key: keyOf(item) }, cells(item)));
  return h("div.scroller", h("table", h("thead", h("tr", titles)), h("tbody", rows)));
}

function nothingMatches() {
  const route = currentRoute();
  return FILTERS.some((option) => route[option]) && ["Nothing matches. ", h("a", { href: address({ view: route.view }) }, "Show all")];
}

/** A bar of `[tone, amount]` segments, with a tick at `mark`. The figures always stand beside it as text. */
export function meter(whole, segments, mark) {
  const fills = segments.map(([tone, part]) => h("i", { class: tone, "--size": percent(part, whole) }));
  return h("div.meter", h("div", fills), mark > 0 && h("b", { "--at": percent(mark, whole) }));
}

export function legend(...entries) {
  return h("ul.legend", entries.map(([tone, ...text]) => h("li", h("i", { class: tone }), text)));
}

export function gangProgress(gang, now, gangs = 1) {
  const about = [
    gang.evictedWhole && `${gang.kind} ${gang.name}`,
    gang.elastic && `${number(gang.elastic)} elastic`,
    gangs > 1 && `1 of ${number(gangs)} gangs`,
  ].filter(Boolean);
  return [gangPhase(gang, now), about.length ? note(about.join(", ")) : []].flat();
}

function gangPhase({ members, present, withRoom, placeholders, phase, deadline }, now) {
  if (phase === "started") return [meter(1, [["good", 1]]), note(`Gang of ${number(members)}, started`)];
  if (phase !== "assembling") return badge(`Gang ${phase}`, phase === "failed" ? "bad" : "");
  if (!members) return badge("Gang of unknown size", "bad");
  const details = [
    `${number(present)} arrived`,
    placeholders && count(placeholders, "placeholder"),
    deadline && `${duration(deadline - now)} left`,
  ];
  return [
    meter(members, [["wait", withRoom]]),
    note(h("strong", `${number(withRoom)} of ${number(members)} have room`)),
    note(details.filter(Boolean).join(", ")),
  ];
}

/** Turns a 404 into the `problem` that a panel shows. */
export const whenMissing = (problem) => (error) => (error.status === 404 ? { problem } : Promise.reject(error));
