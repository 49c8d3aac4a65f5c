// A plot over time. The curves stretch with the card, and the labels are HTML, so that they do not.

import { h } from "./dom.js";
import { clock } from "./format.js";
import { card, legend } from "./parts.js";

/** A series is `{name, tone, read}`, where `read` takes its value from a sample. `format` is like `amount`. */
export function plot(title, samples, series, format) {
  const [first, last] = [samples[0], samples.at(-1)];
  const top = Math.max(...series.flatMap(({ read }) => samples.map(read)));
  const x = ({ at }) => (100 * (at - first.at)) / (last.at - first.at || 1);
  const curves = series.map(({ tone, read }) => {
    const points = samples.map((sample) => `${x(sample).toFixed(2)},${(100 - (100 * read(sample)) / (top || 1)).toFixed(2)}`);
    const line = `M${points.join("L")}H100`;
    return [h("path.area", { class: tone, d: `${line}V100H0Z` }), h("path.line", { class: tone, d: line })];
  });
  const drawing = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title} over time` };
  return card(
    title,
    legend(...series.map(({ name, tone, read }) => [tone, h("strong", format(read(last), ...series.map((other) => other.read(last)))), ` ${name}`])),
    h(
      "figure.plot",
      h("div.note.scale", h("span", format(top)), h("span", "0")),
      h("svg", drawing, curves),
      h("div.note.times", h("span", clock(first.at)), h("span", clock(last.at))),
    ),
  );
}
