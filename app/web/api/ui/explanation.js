// Why one pod waits: the thing that blocks it, what would help, its place in line and its story.

import { h } from "./dom.js";
import { amount, amounts, clock, count, dayAndTime, duration, number, words } from "./format.js";
import { badge, explainLink, gangProgress, meter, note, queueLink } from "./parts.js";
import { adjust } from "./route.js";

/** Gives `{problem}` for a pod that Usher does not know, as happens whenever one ends. */
export async function loadExplanation(get, pod) {
  const [, namespace, name] = pod.match(/^(\w[^/]*)\/(\w[^/]*)$/) ?? [];
  if (!name) return { problem: "A pod is written as namespace/name." };
  try {
    return await get(`explain/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`);
  } catch (error) {
    if (error.status !== 404) throw error;
    return { problem: "Usher knows no such pod. It may have finished or been deleted." };
  }
}

export function drawExplanation(pod, answer) {
  const close = h("button", { onclick: () => adjust({ pod: "" }) }, "Close");
  const heading = h("div.heading", h("h1", { id: "explained" }, pod), close);
  return h("div.sheet", heading, answer.problem ? h("p.verdict", answer.problem) : sections(answer));
}

function sections(pod) {
  const section = (title, content) => content && h("section", { key: title }, h("h3", title), content);
  const tone = pod.reason ? "wait" : "good";
  const event = ({ at, message }) => h("li", h("span.note", clock(at)), h("span", message));
  return [
    h("div.verdict", { class: tone }, badge(words(pod.reason || pod.stage), tone), h("p", pod.message)),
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

function limit({ kind, name, queue, requested, used, max }) {
  const gauge = (resource) => h(
    "div.measure",
    meter(max[resource], [["wait", used[resource] ?? 0]]),
    note(
      h("strong", `${resource} ${amount(resource, used[resource])} of ${amount(resource, max[resource])}`),
      ` in use; it needs ${amount(resource, requested[resource])}`,
    ),
  );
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

function line({ position, length, ahead, queuesAhead }) {
  const list = (title, links) => links.length > 0 && note(title, links.map((link, index) => [index > 0 && ", ", link]));
  return [
    h("p", `Number ${number(position)} of ${number(length)} in its queue`),
    list("Ahead of it: ", ahead.map((pod) => explainLink(pod))),
    list("Queues ahead: ", queuesAhead.map(queueLink)),
  ];
}

function facts(pod) {
  const rows = {
    Application: pod.application,
    Queue: queueLink(pod.queue),
    User: pod.user,
    Request: amounts(pod.request),
    "Run time": pod.runTime && duration(pod.runTime),
    Priority: number(pod.priority),
    Age: duration(pod.now - pod.since),
    Node: pod.node,
    "Reserved node": pod.reservedNode,
  };
  return h("dl", Object.entries(rows).map(([key, value]) => value && [h("dt", { key }, key), h("dd", { key }, value)]));
}
