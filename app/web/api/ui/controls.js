// What narrows a view: the search, filters, the pager and the choice of resources.

import { h } from "./dom.js";
import { number } from "./format.js";
import { note } from "./parts.js";
import { address, adjust, currentRoute } from "./route.js";

const PAGE_SIZE = 50;
const QUEUES_OFFERED = 500;
const QUEUES_KEPT_MS = 10_000;
const DEVICES_SHOWN = 3;

let queueList = { paths: [], at: -Infinity };
let chosenResource = stored((storage) => storage.getItem("resource"));

export function searchBox(hint) {
  const oninput = (event) => adjust({ search: event.target.value, offset: 0 });
  const value = currentRoute().search ?? "";
  return h("input", { type: "search", placeholder: hint, "aria-label": hint, maxlength: 200, value, oninput });
}

/** Sets an option of the route. A choice is `[value, text]`, and the first is the default. */
export function picker(label, option, choices) {
  const value = currentRoute()[option] ?? choices[0][0];
  const all = choices.some(([key]) => key === value) ? choices : [...choices, [value, value]];
  return select(label, value, all, (chosen) => adjust({ [option]: chosen, offset: 0 }));
}

function select(label, value, choices, choose) {
  const options = choices.map(([key, text]) => h("option", { key, value: key, selected: key === value }, text));
  return h("select", { key: label, "aria-label": label, value, onchange: (event) => choose(event.target.value) }, options);
}

export const queueFilter = () => picker("Queue", "queue", [["", "Any queue"], ...queueList.paths.map((path) => [path, path])]);

export function pageOptions() {
  const { search, offset } = currentRoute();
  return { search, offset: Math.max(0, parseInt(offset, 10) || 0), limit: PAGE_SIZE };
}

/** The page of a list that has a `queueFilter`. A queue that has gone has nothing in it. */
export async function loadInQueue(get, path, options) {
  const empty = (error) => (error.status === 404 ? { total: 0, offset: 0, items: [] } : Promise.reject(error));
  const [page] = await Promise.all([
    get(path, { ...pageOptions(), queue: currentRoute().queue, ...options }).catch(empty),
    refreshQueues(get),
  ]);
  return page;
}

export async function refreshQueues(get) {
  if (Date.now() < queueList.at + QUEUES_KEPT_MS) return;
  const below = ({ children }) => children.flatMap((queue) => [queue, ...below(queue)]);
  const all = below(await get("queues"));
  const offered = all.length > QUEUES_OFFERED ? all.filter((queue) => queue.applications > 0) : all;
  queueList = { paths: offered.slice(0, QUEUES_OFFERED).map((queue) => queue.path), at: Date.now() };
}

export function pager({ total, offset, items }) {
  const go = (to) => (location.hash = address({ ...currentRoute(), offset: to }));
  // `aria-disabled`, since a button that becomes `disabled` drops the keyboard's focus.
  const turn = (text, to, possible) =>
    h("button", { "aria-disabled": !possible && "true", onclick: () => possible && go(to) }, text);
  return items.length > 0 && (offset > 0 || total > PAGE_SIZE) && h(
    "div.heading.pager",
    note(`${number(offset + 1)}–${number(offset + items.length)} of ${number(total)}`),
    turn("Previous", Math.max(0, offset - PAGE_SIZE), offset > 0),
    turn("Next", offset + PAGE_SIZE, offset + PAGE_SIZE < total),
  );
}

/** Cpu, memory, the fullest devices that pods use or wait for, and the one that was picked in this browser. */
export function shownResources({ capacity, used, pending, flavors }) {
  const others = Object.keys(capacity).filter((name) => name !== "cpu" && name !== "memory" && capacity[name] > 0).sort();
  const demand = (name) => ((used[name] ?? 0) + (pending[name] ?? 0)) / capacity[name];
  const isDevice = (name) => name.includes("/") && !flavors.some((flavor) => flavor.name === name);
  const busy = others.filter((name) => isDevice(name) && demand(name) > 0).sort((a, b) => demand(b) - demand(a));
  const chosen = others.find((name) => name === (currentRoute().resource ?? chosenResource));
  function choose(name) {
    chosenResource = name;
    stored((storage) => storage.setItem("resource", name));
    adjust({ resource: "" });
  }
  const choices = [["", "Resources in use"], ...others.map((name) => [name, `Also ${name}`])];
  return {
    names: [...new Set(["cpu", "memory", ...busy.slice(0, DEVICES_SHOWN).sort(), chosen])].filter(Boolean),
    control: others.length > 0 && select("Resources", chosen ?? "", choices, choose),
  };
}

// A browser that blocks site data throws. The choice then lasts until the page is reloaded.
function stored(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}
