// Who used what: resource-hours by day, for the queues or the users that used most, and in all for each.

import { pageOptions, pager, picker, queueFilter, refreshQueues, searchBox } from "./controls.js";
import { h } from "./dom.js";
import { clock, hours, percent, sentence } from "./format.js";
import { card, legend, meter, note, table } from "./parts.js";
import { address, currentRoute } from "./route.js";

const TONES = ["accent", "good", "wait", "held", "bad"];
const PERIODS = [["", "Last 7 days"], ["30", "Last 30 days"], ["60", "Last 60 days"]];
const DAY_MS = 86_400_000;
const KEPT_MS = 15_000; // it takes several questions, and changes slowly

let kept = {};

export const usage = {
  title: "Usage",
  async load(get, { by, days, queue, measure }) {
    const key = JSON.stringify([by, days, queue, measure]);
    if (kept.key !== key || Date.now() > kept.at + KEPT_MS) {
      const length = PERIODS.some(([value]) => value === days) ? Number(days) : 7;
      const [report] = await Promise.all([loadReport(get, by === "user" ? "user" : "queue", length, queue, measure), refreshQueues(get)]);
      kept = { key, at: Date.now(), report };
    }
    return kept.report;
  },
  draw(report) {
    const { by, resource, totals, question } = report;
    const controls = [
      picker("Group by", "by", [["", "By queue"], ["user", "By user"]]),
      picker("Period", "days", PERIODS),
      resource && picker("Resource", "measure", [resource, ...Object.keys(totals.units).filter((name) => name !== resource)].map((name) => [name, name])),
      queueFilter(),
    ];
    const remarks = [`Days are in UTC. Counted until ${clock(totals.asOf)}.`, ...[totals.problem, ...totals.merged].filter(Boolean).map(sentence)];
    const csv = new URLSearchParams({ ...question, by: `${by},day`, format: "csv" });
    return [
      card("Use by day", controls, resource ? chart(report) : h("p.empty", "Nothing was used in this period."), h("p.note.caption", remarks.join(" "))),
      card(`In all, by ${by}`, [h("a", { href: `usher/v1/usage?${csv}`, download: "usage.csv" }, "CSV"), searchBox(`Search ${by}s`)], list(report)),
    ];
  },
};

async function loadReport(get, by, length, queue, measure) {
  const days = Array.from({ length }, (_, index) => new Date(Date.now() - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10));
  const question = { from: days[0], ...(queue && { queue }) };
  const totals = await get("usage", { ...question, by });
  const names = Object.keys(totals.units);
  const [device] = names.filter((name) => name.includes("/")).sort((a, b) => totals.total[b] - totals.total[a] || b.localeCompare(a));
  const resource = [measure, device, names[0]].find((name) => names.includes(name));
  totals.rows.sort((a, b) => (b.hours[resource] ?? 0) - (a.hours[resource] ?? 0));
  async function daily(filter) {
    const { rows } = await get("usage", { ...question, ...filter, by: "day" });
    return days.map((day) => rows.find((row) => row.day === day)?.hours[resource] ?? 0);
  }
  const leaders = totals.rows.filter((row) => row.hours[resource] > 0 && row[by] !== "(others)").slice(0, TONES.length).map((row) => row[by]);
  const [all, ...each] = await Promise.all([daily({}), ...leaders.map((name) => daily({ [by]: name }))]);
  const series = leaders.map((name, index) => ({ name, tone: TONES[index], values: each[index] }));
  const rest = all.map((total, day) => Math.max(0, each.reduce((left, values) => left - values[day], total)));
  if (totals.rows.filter((row) => row.hours[resource] > 0).length > leaders.length) series.push({ name: "all others", tone: "limit", values: rest });
  return { by, days, question, totals, resource, all, series };
}

function chart({ days, all, series, resource, totals }) {
  const [top, unit] = [Math.max(...all), totals.units[resource]];
  const part = (day) => ({ name, tone, values }) => h("i", { class: tone, "--size": percent(values[day], top), title: `${days[day]}, ${name}: ${hours(values[day])} ${unit}` });
  return [
    h("div.caption", legend(...series.map(({ name, tone }) => [tone, name]))),
    h(
      "figure.plot",
      h("div.note.scale", h("span", hours(top)), h("span", "0")),
      h("div.stacks", { role: "img", "aria-label": `${unit} of ${resource} by day` }, days.map((_, day) => h("div", series.map(part(day))))),
      h("div.note.times", h("span", days[0]), h("span", `${unit} of ${resource}`), h("span", days.at(-1))),
    ),
  ];
}

function list({ by, totals, resource, series }) {
  const { search = "", offset, limit } = pageOptions();
  const rows = totals.rows.filter((row) => row[by].toLowerCase().includes(search.trim().toLowerCase()));
  const items = rows.slice(offset, offset + limit);
  const toUsers = (queue) => h("a", { href: address({ ...currentRoute(), by: "user", queue, search: "", offset: 0 }), title: `Users of ${queue}` }, queue);
  const figure = (name) => (row) => [
    meter(totals.total[name], [[series.find((each) => each.name === row[by])?.tone ?? "limit", row.hours[name] ?? 0]]),
    note(h("strong", hours(row.hours[name] ?? 0)), ` ${totals.units[name]}`, row.estimated && ", estimated"),
  ];
  const shown = [...new Set([resource, "cpu", "memory"])].filter((name) => name in totals.units);
  const columns = [
    { title: by === "user" ? "User" : "Queue", style: "name", cell: (row) => (row.queue.startsWith("root") ? toUsers(row.queue) : row[by]) },
    ...shown.map((name) => ({ title: name, style: "gauge", cell: figure(name) })),
  ];
  return [table(columns, items, (row) => row[by], "Nothing was used in this period."), pager({ total: rows.length, offset, items })];
}
