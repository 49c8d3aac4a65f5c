// The list of nodes, and the panel of one.

import { pageOptions, pager, searchBox, shownResources } from "./controls.js";
import { h } from "./dom.js";
import { amount, amounts, number, share, shortName } from "./format.js";
import * as parts from "./parts.js";

const { badge, explainLink, fullName, nodeLink, note, section } = parts;

const CLAIMS_SHOWN = 4;

export const nodes = {
  title: "Nodes",
  load: (get) => get("nodes", pageOptions()),
  draw(page, summary) {
    const { names, control } = shownResources(summary);
    const columns = [
      { title: "Node", style: "name", cell: (node) => [nodeLink(node.name), " ", marks(node)] },
      ...names.map((name) => ({ title: name, style: "gauge", cell: (node) => room(node, name) })),
      { title: "Pods", style: "figure", cell: (node) => number(node.pods) },
      { title: "Holds and reservations", style: "claims", cell: firstClaims },
    ];
    const legend = parts.legend(["accent", "used"], ["held", "held"], ["wait", "reserved"]);
    const rows = parts.table(columns, page.items, (node) => node.name, "No nodes.");
    const tally = summary.nodes > 0 && h("p.note.caption", nodeStates(summary), ". Usable: ", usable(summary, names), ".");
    return parts.card("Nodes", [legend, control, searchBox("Search nodes")], tally, rows, pager(page));
  },
};

export function nodeStates({ nodesByState: { ready, not_ready: notReady, cordoned } }) {
  const counts = [[ready, "usable"], [notReady, "not ready"], [cordoned, "cordoned"]];
  return counts.filter(([nodes], index) => nodes || !index).map(([nodes, state]) => `${number(nodes)} ${state}`).join(", ");
}

function usable({ usable, capacity }, names) {
  return names.filter((name) => capacity[name]).map((name) => `${name} ${share(name, usable[name], capacity[name])}`).join(", ");
}

function marks({ state, schedulable, flavors, taints }) {
  const faults = [state === "not_ready" && "not ready", !schedulable && "cordoned"].filter(Boolean);
  const badges = [...faults.map((fault) => badge(fault, "bad")), ...flavors.map((flavor) => badge(shortName(flavor)))];
  return [badges.map((each) => [each, " "]), note(taints.join(", "))];
}

function room(node, name) {
  const [capacity, used, held, reserved] = ["capacity", "used", "held", "reserved"].map((k) => node[k][name] ?? 0);
  return capacity + used > 0 && [
    parts.meter(capacity, [[node.state === "ready" ? "accent" : "limit", used - held], ["held", held], ["wait", reserved]]),
    note(
      h("strong", amount(name, used, capacity)),
      ` of ${amount(name, capacity, used)}`,
      held > 0 && ` · ${amount(name, held)}\u00a0held`,
      reserved > 0 && ` · ${amount(name, reserved)}\u00a0reserved`,
    ),
  ];
}

function claim(each) {
  const victims = each.victims?.map((victim, index) => [index > 0 && ", ", explainLink(victim)]) ?? [];
  return h(
    "div.claim",
    { key: fullName(each) },
    each.stage ? badge(each.stage, "held") : badge("reserved", "wait"),
    " ",
    each.name ? explainLink(fullName(each)) : `a member of ${each.namespace}/${each.application}`,
    victims.length > 0 && note("once ", victims, victims.length > 1 ? " end" : " ends"),
  );
}

function firstClaims({ name, holds, reservations }) {
  const all = [...reservations, ...holds];
  const hidden = all.length - CLAIMS_SHOWN;
  return all.length > 0 && [all.slice(0, CLAIMS_SHOWN).map(claim), hidden > 0 && note(nodeLink(name, `and ${number(hidden)} more`))];
}

export const nodePanel = {
  load: (get, name) => get(`nodes/${encodeURIComponent(name)}`).catch(parts.whenMissing("Usher knows no such node.")),
  draw(node) {
    const gauge = (name) => node.capacity[name] > 0 && h("div.measure", { key: name }, name, room(node, name));
    const claims = [...node.reservations, ...node.holds];
    const pod = (each) => h(
      "div.claim",
      { key: fullName(each) },
      explainLink(fullName(each)),
      each.terminating && [" ", badge("terminating", "wait")],
      note(parts.queueLink(each.queue) || "in no queue", ` · ${amounts(each.request) || "no requests"}`),
    );
    return [
      h("div", node.state === "ready" && [badge("ready", "good"), " "], marks(node)),
      section("Room", Object.keys(node.capacity).sort().map(gauge)),
      section("Holds and reservations", claims.length > 0 && claims.map(claim)),
      section(`Pods (${number(node.bound.length)})`, node.bound.length ? node.bound.map(pod) : note("None.")),
      section("Labels", Object.entries(node.labels).sort().map(([key, value]) => note(`${key}=${value}`))),
    ];
  },
};
