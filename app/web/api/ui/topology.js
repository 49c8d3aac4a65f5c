// The topology's domains, such as racks, and how full each is.

import { pageOptions, pager, picker, searchBox, shownResources } from "./controls.js";
import { h } from "./dom.js";
import { amount, count, number, shortName } from "./format.js";
import { badge, card, legend, meter, note, table } from "./parts.js";
import { address } from "./route.js";

export const topology = {
  title: "Topology",
  async load(get, { level }) {
    const { levels } = await get("topology");
    const known = levels.find(({ label }) => label === level)?.label;
    return { levels, isTree: !known, page: await get("domains", { ...pageOptions(), level: known }) };
  },
  draw({ levels, isTree, page }, summary) {
    if (!levels.length) return card("Topology", [], h("p.empty", "The partition lists no topology levels, so no racks are known."));
    const { names, control } = shownResources(summary);
    const columns = [
      { title: "Domain", style: "tree", cell: (domain) => domainName(domain, isTree && !pageOptions().search) },
      ...names.map((name) => ({ title: name, style: "gauge", cell: (domain) => fullness(domain, name) })),
      { title: "Nodes", style: "terse", cell: nodes },
    ];
    const choice = picker("Level", "level", [["", "Every level"], ...levels.map(({ label }) => [label, shortName(label)])]);
    return card(
      "Topology",
      [legend(["accent", "used"], ["wait", "reserved"]), choice, control, searchBox("Search domains")],
      h("p.note.caption", levels.map(levelSize).join("; "), "."),
      table(columns, page.items, (domain) => domain.path.join("/"), "No node has these labels."),
      pager(page),
    );
  },
};

function levelSize({ label, domains, unlabelledNodes }) {
  return count(domains, shortName(label)) + (unlabelledNodes ? ` (${label} is missing on ${count(unlabelledNodes, "node")})` : "");
}

function domainName({ level, name, path }, isTree) {
  const link = h("a", { href: address({ view: "nodes", search: `${level}=${name}` }), title: `Nodes in ${name}` }, name);
  return h("div.branch", { "--depth": isTree ? path.length - 1 : 0 }, h("div.marked", link, note(isTree ? shortName(level) : path.slice(0, -1).join(" / "))));
}

function fullness(domain, name) {
  const [capacity, used, reserved] = ["capacity", "used", "reserved"].map((field) => domain[field][name] ?? 0);
  return capacity > 0 && [
    meter(capacity, [["accent", used], ["wait", reserved]]),
    note(h("strong", amount(name, used, capacity)), ` of ${amount(name, capacity, used)}`, reserved > 0 && ` · ${amount(name, reserved)}\u00a0reserved`),
  ];
}

function nodes({ nodes, idleNodes, schedulableNodes }) {
  const unusable = nodes - schedulableNodes;
  return [`${number(idleNodes)} of ${number(nodes)} idle `, unusable > 0 && badge(`${number(unusable)} unusable`, "bad")];
}
