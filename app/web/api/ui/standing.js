// Whether the figures can be trusted, and what is wrong: the badge in the header, and the banners.

import { h } from "./dom.js";
import { clock, duration, number, sentence } from "./format.js";
import { badge } from "./parts.js";

const received = new WeakMap(); // by the browser's clock, which may differ from Usher's

/** `summary` is the last overview that came with what is on show, and `failure` is why no newer one has. */
export function standing(summary, failure) {
  if (summary && !received.has(summary)) received.set(summary, Date.now() / 1000);
  const isStale = Boolean(failure || summary.staleSince);
  const cause = failure ? unanswered(failure) : "Usher has lost sight of the cluster.";
  const staleness = isStale && h("div.banner.bad.staleness", { key: "stale" }, cause, summary && age(summary), failure && " Trying again.");
  const banners = [staleness, summary?.notices.map(banner)];
  return { badge: badge(...verdict(summary, failure)), banners, staleness, isStale };
}

function verdict(summary, failure) {
  if (failure) return [failure.slow ? "No answer" : failure.status ? "Error" : "Unreachable", "bad"];
  if (summary.staleSince) return ["Stale", "bad"];
  if (!summary.ready) return ["Reading the cluster", "wait"];
  if (summary.problems.length) return ["Unhealthy", "bad"];
  return summary.leading ? ["Live", "good"] : ["Standby replica", "wait"];
}

function unanswered({ slow, status, message }) {
  return slow ? "Usher does not answer." : status ? `Usher answered ${status}: ${message}.` : "Usher cannot be reached.";
}

function age(summary) {
  const taken = summary.staleSince ?? summary.now;
  const seconds = summary.now - taken + Date.now() / 1000 - received.get(summary);
  return ` These figures are from ${clock(taken)}, ${duration(seconds)} ago.`;
}

function banner({ severity, name, message, details, more }) {
  const lines = [...details, ...(more ? [`and ${number(more)} more`] : [])];
  return h(
    "div.banner",
    { key: `${name} ${severity}`, class: severity === "error" ? "bad" : "wait" },
    h("strong", `${name}: `),
    sentence(message),
    lines.length > 0 && h("ul.bullets", lines.map((line) => h("li", line))),
  );
}
