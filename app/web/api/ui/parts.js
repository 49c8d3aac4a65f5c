// The pieces that several views share.

import { h } from "./dom.js";
import { count, duration, number, percent } from "./format.js";
import { address, adjust, currentRoute } from "./route.js";

export const PAGE_SIZE = 50;

export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const note = (...text) => h("div.note", text);
export const fullName = ({ namespace, name }) => `${namespace}/${name}`;
export const queueLink = (queue) => queue && h("a", { href: address({ view: "applications", queue }) }, queue);

export function explainLink(pod, text = pod) {
  return h("a", { href: address({ ...currentRoute(), pod }), "aria-haspopup": "dialog" }, text);
}

export function card(title, controls, ...content) {
  return h("section.card", { key: title }, h("div.heading", h("h2", title), controls), content);
}

/** A column is `{title, cell, style}`, where `cell` describes one item and `style` is a class. */
export function table(columns, items, keyOf, whenEmpty) {
  if (!items.length) return h("p.empty", currentRoute().search ? "Nothing matches the search." : whenEmpty);
  const titles = columns.map(({ title, style }) => h("th", { scope: "col", class: style }, title));
  const cells = (item) => columns.map(({ cell, style }) => h("td", { class: style }, [cell(item)]));
  const rows = items.map((item) => h("tr", { key: keyOf(item) }, cells(item)));
  return h("div.scroller", h("table", h("thead", h("tr", titles)), h("tbody", rows)));
}

/** A bar of `[tone, amount]` segments, with a tick at `mark`. The figures always stand beside it as text. */
export function meter(whole, segments, mark) {
  const fills = segments.map(([tone, part]) => h("i", { class: tone, "--size": percent(part, whole) }));
  return h("div.meter", h("div", fills), mark > 0 && h("b", { "--at": percent(mark, whole) }));
}

export function legend(...entries) {
  return h("ul.legend", entries.map(([tone, ...text]) => h("li", h("i", { class: tone }), text)));
}

export function gangProgress({ members, present, withRoom, placeholders, phase, deadline }, now) {
  if (phase === "started") return [meter(1, [["good", 1]]), note(`Gang of ${number(members)}, started`)];
  if (phase !== "assembling") return badge(`Gang ${phase}`, phase === "failed" ? "bad" : "");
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

export function searchBox(hint) {
  const oninput = (event) => adjust({ search: event.target.value, offset: 0 });
  const value = currentRoute().search ?? "";
  return h("input", { type: "search", placeholder: hint, "aria-label": hint, maxlength: 200, value, oninput });
}

export function picker(label, option, value, choices) {
  const onchange = (event) => adjust({ [option]: event.target.value, offset: 0 });
  const options = choices.map(([key, text]) => h("option", { key, value: key, selected: key === value }, text));
  return h("select", { "aria-label": label, value, onchange }, options);
}

export function queueFilter() {
  const { queue } = currentRoute();
  const onclick = () => adjust({ queue: "", offset: 0 });
  return queue && h("button", { onclick, title: "Show every queue" }, `In ${queue} ×`);
}

export function pager({ total, offset, items }) {
  // `aria-disabled`, since a button that becomes `disabled` drops the keyboard's focus.
  const turn = (text, to, possible) =>
    h("button", { "aria-disabled": !possible && "true", onclick: () => possible && adjust({ offset: to }) }, text);
  const range = items.length ? `${number(offset + 1)}–${number(offset + items.length)}` : "None";
  return (offset > 0 || total > PAGE_SIZE) && h(
    "div.heading.pager",
    note(`${range} of ${number(total)}`),
    turn("Previous", Math.max(0, Math.min(offset, total) - PAGE_SIZE), offset > 0),
    turn("Next", offset + PAGE_SIZE, offset + PAGE_SIZE < total),
  );
}

/** Cpu, memory and one more: the chosen one, or else the cluster's first extended resource, such as a GPU. */
export function shownResources(capacity) {
  const others = Object.keys(capacity).filter((name) => name !== "cpu" && name !== "memory").sort();
  const third = others.find((name) => name === currentRoute().resource) ?? others.find((name) => name.includes("/"));
  const choices = others.map((name) => [name, `Show ${name}`]);
  const choose = picker("Third resource", "resource", third ?? "", third ? choices : [["", "Show more"], ...choices]);
  return { names: ["cpu", "memory", third].filter(Boolean), control: others.length > 0 && choose };
}

export function pageOptions() {
  const { search, offset } = currentRoute();
  return { search, offset: Math.max(0, parseInt(offset, 10) || 0), limit: PAGE_SIZE };
}
