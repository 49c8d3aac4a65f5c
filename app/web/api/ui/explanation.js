// Why one pod waits: the thing that blocks it, what would help, its place in line and its story.

import { h } from "./dom.js";
import { amount, amounts, clock, count, dayAndTime, duration, number, words } from "./format.js";
import { badge, explainLink, gangProgress, meter, nodeLink, note, queueLink, section, whenMissing } from "./parts.js";

export const explanation = {
  async load(get, pod) {
    const [, namespace, name] = pod.match(/^(\w[^/]*)\/(\w[^/]*)$/) ?? [];
    if (!name) return { problem: "A pod is written as namespace/name." };
    const path = `explain/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`;
    return get(path, { ended: true }).catch(whenMissing("Usher knows no such pod. It may have ended long ago."));
  },
  draw: sections,
};

function verdict({ eviction, reason, terminating, stage }) {
  if (eviction) return ["Evicted", "bad"];
  if (terminating) return ["Terminating", "wait"];
  return [words(reason || stage), { waiting: "wait", ended: "limit" }[stage] ?? "good"];
}

function sections(pod) {
  const [title, tone] = verdict(pod);
  const event = ({ at, message }) => h("li", h("span.note", clock(at)), h("span", message));
  return [
    h("div.verdict", { class: tone }, badge(title, tone), h("p", pod.message)),
    section("Eviction", pod.eviction && eviction(pod.eviction, pod.now)),
    section("Expected start", pod.stage === "waiting" && h("p", start(pod))),
    section("What would unblock it", pod.remedies.length > 0 && h("ul.bullets", pod.remedies.map((text) => h("li", text)))),
    section("The limit", pod.limit && limit(pod.limit)),
    section("Nodes", pod.nodes && failures(pod.nodes)),
    section("Gang", pod.gang && gangProgress(pod.gang, pod.now)),
    section("Place in line", pod.line && line(pod.line)),
    section("Pod", facts(pod)),
    section("Story", pod.story.length > 0 && h("ol.story", pod.story.map(event))),
  ];
}

function start({ expectedStart, expectedStartUnknown, now }) {
  if (expectedStart === null) return `Unknown: ${expectedStartUnknown}.`;
  return `In ${duration(expectedStart - now)}, at ${dayAndTime(expectedStart)}, if pods keep to their run times.`;
}

function eviction({ at, cause, preemptor }, now) {
  return terms({ When: `${clock(at)}, ${duration(now - at)} ago`, For: preemptor && explainLink(preemptor), Why: words(cause) });
}

function limit({ kind, name, queue, requested, used, max, neverFits }) {
  function gauge(resource) {
    const [needs, has, most] = [requested, used, max].map((figures) => figures[resource] ?? 0);
    const needed = amount(resource, needs, most, most - has);
    const text = neverFits
      ? [h("strong", `${resource}: it needs ${needed}, and the max is ${amount(resource, most, needs)}`), ", so it can never fit"]
      : [h("strong", `${resource} ${amount(resource, has, most, most - needs)} of ${amount(resource, most, has, has + needs)}`), ` in use; it needs ${needed}`];
    return h("div.measure", neverFits ? meter(needs, [["bad", needs]], most) : meter(most, [["wait", has]]), note(text));
  }
  return [h("p", kind === "queue" ? "Queue " : `${words(kind)} ${name} in queue `, queueLink(queue)), Object.keys(max).map(gauge)];
}

function failures({ total, failures, reserved }) {
  const share = (nodes, cause) => h(
    "div.measure",
    meter(total, [["wait", nodes]]),
    note(h("strong", `${number(nodes)} of ${count(total, "node")}`), `: ${cause}`),
  );
  return [
    total === 0 && h("p", "The cluster has no nodes."),
    failures.map(({ nodes, detail, predicate }) => share(nodes, `${detail} (${predicate})`)),
    reserved > 0 && share(reserved, "reserved for other pods"),
  ];
}

function line({ position, length, ahead, queuesAhead, reasons }) {
  const list = (title, links) => links.length > 0 && note(title, links.map((link, index) => [index > 0 && ", ", link]));
  return [
    h("p", `Number ${number(position)} of ${number(length)} in its queue`),
    list("Ahead of it: ", ahead.map((pod) => explainLink(pod))),
    list("Queues ahead: ", queuesAhead.map(queueLink)),
    reasons.map((reason) => note(reason)),
  ];
}

function facts(pod) {
  return terms({
    Application: pod.application,
    Queue: queueLink(pod.queue),
    User: pod.user,
    Request: amounts(pod.request),
    "Run time": pod.runTime && duration(pod.runTime),
    Priority: number(pod.priority),
    Age: duration(pod.now - pod.since),
    Node: nodeLink(pod.node),
    "Reserved node": nodeLink(pod.reservedNode),
  });
}

function terms(rows) {
  return h("dl", Object.entries(rows).map(([key, value]) => value && [h("dt", { key }, key), h("dd", { key }, value)]));
}
