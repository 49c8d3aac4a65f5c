// The views that show one page of a list, which the server searches and orders.

import { loadInQueue, pager, picker, queueFilter, searchBox } from "./controls.js";
import { h } from "./dom.js";
import { amounts, clock, duration, number, words } from "./format.js";
import * as parts from "./parts.js";

const { badge, card, explainLink, fullName, nodeLink, note, queueLink, table } = parts;

const STATE_TONES = { Running: "good", Accepted: "wait", Reserving: "wait", Failing: "bad", Failed: "bad", Rejected: "bad" };

export const waiting = {
  title: "Waiting",
  load: (get, { reason, part }) => loadInQueue(get, "waiting", { reason, part, unmanaged: true }),
  draw(page, { now, waitingByReason }) {
    const reasons = Object.keys(waitingByReason).sort().map((name) => [name, words(name)]);
    const filters = [
      picker("Pods", "part", [["", "All pods"], ...Object.entries(parts.PARTS).map(([key, text]) => [key, words(text)])]),
      queueFilter(),
      picker("Reason", "reason", [["", "Any reason"], ...reasons]),
      searchBox("Search pods"),
    ];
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
  load: (get, { show = "all" }) => loadInQueue(get, "applications", { show }),
  draw(page, { now }) {
    const owner = (app) => note(`${app.namespace} · ${app.user}`);
    const gang = { title: "Gang", style: "gauge", cell: (app) => app.gang && parts.gangProgress(app.gang, now, app.gangCount) };
    const columns = [
      { title: "Application", style: "name", cell: (app) => [h("strong", app.id), owner(app)] },
      { title: "Queue", style: "name", cell: (app) => queueLink(app.queue) },
      { title: "State", cell: (app) => badge(app.state, STATE_TONES[app.state]) },
      { title: "Pods", style: "terse", cell: pods },
      ...(page.items.some((app) => app.gang) ? [gang] : []),
      { title: "Why", style: "prose", cell: firstWaiting },
      { title: "Age", style: "figure", cell: (app) => age(app, now) },
    ];
    const rows = table(columns, page.items, (app) => `${app.namespace}/${app.id} ${app.finished}`, "No applications.");
    const choice = picker("Applications to show", "show", [["", "Active and finished"], ["active", "Active"], ["finished", "Finished"]]);
    return card("Applications", [choice, queueFilter(), searchBox("Search applications")], rows, pager(page));
  },
};

function age({ submitted, finished }, now) {
  return [duration(now - submitted), finished && note(`ended ${duration(now - finished)} ago`)];
}

function pods({ running, pods, used }) {
  return pods > 0 && [`${number(running)} of ${number(pods)} running`, note(amounts(used))];
}

function firstWaiting({ namespace, waitingPod, waiting, message }) {
  const others = waiting > 1 && ` and ${number(waiting - 1)} more`;
  return waitingPod ? [explainLink(`${namespace}/${waitingPod}`, waitingPod), others, note(message)] : message;
}

export const preemptions = {
  title: "Preemptions",
  load: (get) => loadInQueue(get, "preemptions"),
  draw: (page, { now }) =>
    card("Recent preemptions", [queueFilter(), searchBox("Search preemptions")], preemptionTable(page.items, now), pager(page)),
};

export function preemptionTable(evictions, now) {
  const columns = [
    { title: "Evicted", style: "name", cell: (victim) => [explainLink(fullName(victim)), note(amounts(victim.request))] },
    { title: "Queue", style: "name", cell: (victim) => [queueLink(victim.queue), note("on ", nodeLink(victim.node))] },
    { title: "Cause", cell: (victim) => badge(words(victim.cause)) },
    { title: "Why", style: "prose", cell: (victim) => victim.message },
    { title: "Ago", style: "figure", cell: ({ at }) => h("span", { title: clock(at) }, duration(now - at)) },
  ];
  return table(columns, evictions, (victim) => `${fullName(victim)} ${victim.at}`, "Nothing has been evicted.");
}
