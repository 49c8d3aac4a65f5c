// Asks the server for what is on show, draws it, and does so again. A hidden tab asks for nothing.
// A view is `{title, load(get, route), draw(data, summary)}`.

import { h, patch } from "./dom.js";
import { drawExplanation, loadExplanation } from "./explanation.js";
import { clock } from "./format.js";
import { applications, nodes, preemptions, waiting } from "./lists.js";
import { overview } from "./overview.js";
import { badge } from "./parts.js";
import { queues } from "./queues.js";
import { address, adjust, currentRoute } from "./route.js";

const VIEWS = new Map(Object.entries({ overview, queues, waiting, applications, nodes, preemptions }));
const REFRESH_MS = 2000;
const TIMEOUT_MS = 10_000;

const [tabs, link, trouble, main, dialog] = ["tabs", "link", "trouble", "view", "explanation"].map((id) =>
  document.getElementById(id),
);

let round = new AbortController();
let timer;
let shown = {};

async function fetchJson(path, options, signal) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value));
  // Relative, so that the page also works below a proxy's prefix.
  const response = await fetch(`usher/v1/${path}?${query}`, { signal, cache: "no-store" });
  if (response.ok) return response.json();
  const { message = response.statusText } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(message), { status: response.status });
}

async function refresh() {
  round.abort();
  clearTimeout(timer);
  if (document.hidden) return;
  const { signal } = (round = new AbortController());
  const deadline = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
  const get = (path, options = {}) => fetchJson(path, options, deadline);
  const route = currentRoute();
  const view = VIEWS.get(route.view) ?? overview;
  drawTabs(view);
  if (!route.pod) dialog.close();
  const answers = await Promise.all([
    get("overview"),
    view.load(get, route),
    route.pod && loadExplanation(get, route.pod),
  ]).catch((error) => error);
  if (signal.aborted) return;
  timer = setTimeout(refresh, REFRESH_MS);
  if (Array.isArray(answers)) draw(view, route, ...answers);
  else drawFailure(view, answers);
}

function drawTabs(current) {
  const tab = ([name, view]) =>
    h("a", { href: address({ view: name }), "aria-current": view === current && "page" }, view.title);
  patch(tabs, [...VIEWS].map(tab));
}

function draw(view, route, summary, data, explanation) {
  const standing = !summary.ready ? "Reading the cluster" : !summary.leading ? "Standby replica" : "";
  patch(link, badge(standing || "Live", standing ? "wait" : "good"));
  patch(trouble, summary.problems.map((problem) => h("p", problem)));
  patch(main, view.draw(data, summary));
  main.classList.remove("stale");
  if (view !== shown.view) scrollTo(0, 0);
  shown = { view, at: summary.now };
  if (route.pod) {
    patch(dialog, drawExplanation(route.pod, explanation));
    if (!dialog.open) dialog.showModal();
  }
}

function drawFailure(view, { status, message }) {
  if (view !== shown.view) {
    patch(main);
    shown = {};
  }
  const cause = status ? `Usher answered ${status}: ${message}.` : "Usher cannot be reached.";
  const notice = h("p", cause, shown.at && ` These figures are from ${clock(shown.at)}.`, " Trying again.");
  patch(link, badge(status ? "Error" : "Unreachable", "bad"));
  patch(trouble, notice);
  main.classList.add("stale");
}

dialog.addEventListener("cancel", () => adjust({ pod: "" }));
dialog.addEventListener("mousedown", (event) => event.target === dialog && adjust({ pod: "" }));
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
