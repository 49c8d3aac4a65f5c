// Figures as people write them. The API gives cpu in millicores, memory in bytes and times in Unix seconds.

const BINARY_UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const TIME_UNITS = [["d", 86400], ["h", 3600], ["min", 60]];
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const coarse = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const dayAndMinute = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

export const number = (value) => fine.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const clock = (time) => timeOfDay.format(time * 1000);
export const dayAndTime = (time) => dayAndMinute.format(time * 1000);
export const percent = (part, whole) => `${whole > 0 ? Math.min(100, (100 * part) / whole) : 0}%`;

export function amount(name, value = 0) {
  if (name === "cpu") return (value < 100_000 ? fine : coarse).format(value / 1000);
  if (!/^memory$|storage$|^hugepages-/.test(name)) return number(value);
  const power = Math.floor(Math.log2(Math.max(value, 1)) / 10);
  return coarse.format(value / 1024 ** power) + BINARY_UNITS[power];
}

export function amounts(resources) {
  const names = Object.keys(resources).filter((name) => name !== "pods");
  return names.sort().map((name) => `${name}\u00a0${amount(name, resources[name])}`).join(", ");
}

export function duration(seconds) {
  const [unit, size] = TIME_UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))}\u00a0${unit}`;
}

/** `OverQuota` and `required_node` become "Over quota" and "Required node". */
export function words(name) {
  const text = name.replace(/([a-z])([A-Z])/g, "$1 $2").replaceAll("_", " ").toLowerCase();
  return text.charAt(0).toUpperCase() + text.slice(1);
}
