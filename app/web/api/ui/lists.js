// The views that show one page of a list, which the server searches and orders.

import { h } from "./dom.js";
import { amount, amounts, clock, duration, number, words } from "./format.js";
import * as parts from "./parts.js";
import { currentRoute } from "./route.js";

const { badge, card, explainLink, fullName, note, pageOptions, pager, queueLink, searchBox, table } = parts;

const STATE_TONES = { Running: "good", Accepted: "wait", Reserving: "wait", Failing: "bad", Rejected: "bad" };
const CLAIMS_SHOWN = 4;

export const waiting = {
  title: "Waiting",
  load: (get, { queue, reason }) => get("waiting", { ...pageOptions(), queue, reason }),
  draw(page, { now, waitingByReason }) {
    const { reason = "" } = currentRoute();
    const reasons = Object.keys({ ...waitingByReason, ...(reason && { [reason]: 0 }) }).sort();
    const choices = [["", "Any reason"], ...reasons.map((name) => [name, words(name)])];
    const filters = [parts.queueFilter(), parts.picker("Reason", "reason", reason, choices), searchBox("Search pods")];
    return card("Waiting pods", filters, waitingTable(page.items, now), pager(page));
  },
};

export function waitingTable(pods, now) {
  const columns = [
    { title: "Pod", style: "name", cell: (pod) => [explainLink(fullName(pod)), note(amounts(pod.request))] },
    { title: "Queue", style: "name", cell: (pod) => [queueLink(pod.queue), pod.placeholder && note("placeholder")] },
    { title: "Reason", cell: (pod) => pod.reason && badge(words(pod.reason), "wait") },
    { title: "Why", style: "prose", cell: (pod) => pod.message },
    { title: "For", style: "figure", cell: (pod) => duration(now - pod.since) },
  ];
  return table(columns, pods, fullName, "No pod is waiting.");
}

export const applications = {
  title: "Applications",
  load: (get, { queue }) => get("applications", { ...pageOptions(), queue }),
  draw(page, { now }) {
    const owner = (app) => note(`${app.namespace} · ${app.user}`);
    const columns = [
      { title: "Application", style: "name", cell: (app) => [h("strong", app.id), owner(app)] },
      { title: "Queue", style: "name", cell: (app) => queueLink(app.queue) },
      { title: "State", cell: (app) => badge(app.state, STATE_TONES[app.state]) },
      { title: "Pods", style: "terse", cell: pods },
      { title: "Gang", style: "gauge", cell: (app) => app.gang && parts.gangProgress(app.gang, now) },
      { title: "Waiting", style: "prose", cell: firstWaiting },
      { title: "Age", style: "figure", cell: (app) => duration(now - app.submitted) },
    ];
    const rows = table(columns, page.items, (app) => `${app.namespace}/${app.id}`, "No applications.");
    return card("Applications", [parts.queueFilter(), searchBox("Search applications")], rows, pager(page));
  },
};

function pods({ running, pods, used }) {
  return [`${number(running)} of ${number(pods)} running`, note(amounts(used))];
}

function firstWaiting({ namespace, waitingPod, waiting, message }) {
  const others = waiting > 1 && ` and ${number(waiting - 1)} more`;
  return waitingPod && [explainLink(`${namespace}/${waitingPod}`, waitingPod), others, note(message)];
}

export const nodes = {
  title: "Nodes",
  load: (get) => get("nodes", pageOptions()),
  draw(page, { capacity }) {
    const { names, control } = parts.shownResources(capacity);
    const columns = [
      { title: "Node", style: "name", cell: nodeName },
      ...names.map((name) => ({ title: name, style: "gauge", cell: (node) => room(node, name) })),
      { title: "Pods", style: "figure", cell: (node) => number(node.pods) },
      { title: "Holds and reservations", style: "claims", cell: claims },
    ];
    const legend = parts.legend(["accent", "used"], ["held", "held"], ["wait", "reserved"]);
    const rows = table(columns, page.items, (node) => node.name, "No nodes.");
    return card("Nodes", [legend, control, searchBox("Search nodes")], rows, pager(page));
  },
};

function nodeName({ name, schedulable, taints }) {
  return [h("strong", name), !schedulable && [" ", badge("cordoned", "bad")], note(taints.join(", "))];
}

function room(node, name) {
  const [capacity, used, held, reserved] = ["capacity", "used", "held", "reserved"].map((k) => node[k][name] ?? 0);
  return capacity + used > 0 && [
    parts.meter(capacity, [["accent", used - held], ["held", held], ["wait", reserved]]),
    note(
      h("strong", amount(name, used)),
      ` of ${amount(name, capacity)}`,
      held > 0 && ` · ${amount(name, held)}\u00a0held`,
      reserved > 0 && ` · ${amount(name, reserved)}\u00a0reserved`,
    ),
  ];
}

function claims({ holds, reservations }) {
  const all = [...reservations, ...holds];
  const line = (claim) => h(
    "div.claim",
    { key: fullName(claim) },
    claim.stage ? badge(claim.stage, "held") : badge("reserved", "wait"),
    " ",
    claim.name ? explainLink(fullName(claim)) : `a member of ${claim.namespace}/${claim.application}`,
    claim.victims?.length > 0 && note(`once ${claim.victims.join(", ")} ${claim.victims.length > 1 ? "end" : "ends"}`),
  );
  const hidden = all.length - CLAIMS_SHOWN;
  return [all.slice(0, CLAIMS_SHOWN).map(line), hidden > 0 && note(`and ${number(hidden)} more`)];
}

export const preemptions = {
  title: "Preemptions",
  load: (get) => get("preemptions", pageOptions()),
  draw: (page, { now }) =>
    card("Recent preemptions", searchBox("Search preemptions"), preemptionTable(page.items, now), pager(page)),
};

export function preemptionTable(evictions, now) {
  const columns = [
    { title: "Evicted", style: "name", cell: (victim) => [fullName(victim), note(amounts(victim.request))] },
    { title: "Queue", style: "name", cell: (victim) => [queueLink(victim.queue), note(`on ${victim.node}`)] },
    { title: "Cause", cell: (victim) => badge(words(victim.cause)) },
    { title: "Why", style: "prose", cell: (victim) => victim.message },
    { title: "Ago", style: "figure", cell: ({ at }) => h("span", { title: clock(at) }, duration(now - at)) },
  ];
  return table(columns, evictions, (victim) => `${fullName(victim)} ${victim.at}`, "Nothing has been evicted.");
}
