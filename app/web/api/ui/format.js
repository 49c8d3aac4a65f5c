// Figures as people write them. The API gives cpu in millicores, memory in bytes and times in Unix seconds.

const BINARY_UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const TIME_UNITS = [["d", 86400], ["h", 3600], ["min", 60]];
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const decimals = [1, 2, 3, 4].map((most) => new Intl.NumberFormat("en", { maximumFractionDigits: most }));
const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const minute = new Intl.DateTimeFormat("en", { timeStyle: "short", hourCycle: "h23" });
const dayOfMonth = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const dayAndMinute = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

export const number = (value) => fine.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const clock = (time) => timeOfDay.format(time * 1000);
export const dayAndTime = (time) => dayAndMinute.format(time * 1000);
export const moment = (time, now) => (Math.abs(time - now) < 43_200 ? minute : dayOfMonth).format(time * 1000);
export const hours = (value) => (value >= 10 ? decimals[0] : significant).format(value);
export const shortName = (label) => label.split("/").at(-1);
export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
export const percent = (part, whole) => `${whole > 0 ? Math.min(100, (100 * part) / whole) : 0}%`;

/** With enough digits to differ from each of the `others` that stands beside it. */
export function amount(name, value = 0, ...others) {
  const isBytes = /^memory$|storage$|^hugepages-/.test(name);
  if (name !== "cpu" && !isBytes) return number(value);
  const power = Math.floor(Math.log2(Math.max(value, 1)) / 10);
  const [unit, suffix] = isBytes ? [1024 ** power, BINARY_UNITS[power]] : [1000, ""];
  const rivals = others.filter((other) => other !== undefined && other !== value);
  const formats = isBytes || value >= 100_000 ? decimals.slice(1) : [fine];
  const enough = formats.find(({ format }) => rivals.every((other) => format(other / unit) !== format(value / unit)));
  const isWhole = value % unit === 0;
  return enough || isWhole ? (enough ?? fine).format(value / unit) + suffix : `${number(value)}\u00a0B`;
}

export const share = (name, part, whole) => `${amount(name, part, whole)} of ${amount(name, whole, part)}`;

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
  const text = name.replace(/(?<=.)(?=[A-Z])/g, " ").replaceAll("_", " ").toLowerCase();
  return text.charAt(0).toUpperCase() + text.slice(1);
}
