// Asks the server for what is on show, draws it, and does so again. A hidden tab asks for nothing.
// A view is `{title, load(get, route), draw(data, summary)}`, and a panel is `{load(get, name), draw(data, summary)}`.

import { h, patch } from "./dom.js";
import { explanation } from "./explanation.js";
import { applications, preemptions, waiting } from "./lists.js";
import { nodePanel, nodes } from "./nodes.js";
import { overview } from "./overview.js";
import { note } from "./parts.js";
import { queues } from "./queues.js";
import { address, closePanel, currentRoute, withPanel } from "./route.js";
import { standing } from "./standing.js";
import { timeline } from "./timeline.js";
import { topology } from "./topology.js";
import { usage } from "./usage.js";

const VIEWS = new Map(Object.entries({ overview, queues, waiting, applications, timeline, nodes, topology, usage, preemptions }));
const PANELS = new Map(Object.entries({ pod: explanation, node: nodePanel }));
const REFRESH_MS = 2000;
const SLOW_MS = 3000;
const TIMEOUT_MS = 15_000;
const REMEMBERED = 40;

const [tabs, link, trouble, main, dialog] = ["tabs", "link", "trouble", "view", "panel"].map((id) =>
  document.getElementById(id),
);

const answers = new Map(); // the latest for each page and panel, to show while Usher is away
let round = new AbortController();
let timer;
let drawnPage;

async function fetchJson(path, options, signal) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value));
  // Relative, so that the page also works below a proxy's prefix.
  const response = await fetch(`usher/v1/${path}?${query}`, { signal, cache: "no-store" });
  if (response.ok) return response.json();
  const { message = response.statusText } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(message), { status: response.status });
}

function onShow() {
  const route = currentRoute();
  const kind = [...PANELS.keys()].find((key) => route[key]);
  return {
    route,
    view: VIEWS.get(route.view) ?? overview,
    page: address(withPanel({})),
    panel: kind && { ...PANELS.get(kind), name: route[kind], key: `${kind} ${route[kind]}` },
  };
}

async function refresh() {
  round.abort();
  clearTimeout(timer);
  if (document.hidden) return;
  const { signal } = (round = new AbortController());
  const deadline = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
  const get = (path, options = {}) => fetchJson(path, options, deadline);
  const show = onShow();
  const { route, view, page, panel } = show;
  drawTabs(view);
  if (!panel) dialog.close();
  timer = setTimeout(draw, SLOW_MS, show, { slow: true });
  const result = await Promise.all([get("overview"), view.load(get, route), panel?.load(get, panel.name)]).catch((error) => error);
  if (signal.aborted) return;
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
  if (!Array.isArray(result)) return draw(show, result);
  const [summary, data, detail] = result;
  remember(page, { summary, data });
  if (panel) remember(panel.key, { summary, data: detail });
  draw(show);
}

function remember(key, answer) {
  answers.delete(key);
  answers.set(key, answer);
  if (answers.size > REMEMBERED) answers.delete(answers.keys().next().value);
}

function drawTabs(current) {
  const tab = ([name, view]) =>
    h("a", { href: address({ view: name }), "aria-current": view === current && "page" }, view.title);
  patch(tabs, [...VIEWS].map(tab));
}

function draw({ view, page, panel }, failure) {
  const answer = answers.get(page);
  const { badge, banners, isStale } = standing(answer?.summary, failure);
  patch(link, badge);
  patch(trouble, banners);
  patch(main, answer && view.draw(answer.data, answer.summary));
  main.classList.toggle("stale", isStale);
  if (page !== drawnPage) scrollTo(0, 0);
  drawnPage = page;
  if (panel) drawPanel(panel, failure);
}

// It may cover the whole page, so it has a banner of its own.
function drawPanel({ name, key, draw }, failure) {
  const answer = answers.get(key);
  const { staleness, isStale } = standing(answer?.summary, failure);
  const heading = h("div.heading", h("h1", { id: "subject" }, name), h("button", { onclick: closePanel }, "Close"));
  const { problem } = answer?.data ?? {};
  const content = !answer ? note("Nothing is known of it yet.") : problem ? h("p.verdict", problem) : draw(answer.data, answer.summary);
  patch(dialog, h("div.sheet", { key }, heading, staleness, h("div.sections", { class: isStale && "stale" }, content)));
  if (!dialog.open) dialog.showModal();
}

history.scrollRestoration = "manual";
dialog.addEventListener("cancel", closePanel);
dialog.addEventListener("mousedown", (event) => event.target === dialog && closePanel());
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
