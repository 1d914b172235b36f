// Numbers as people read them, as in autotune/wording.py.

export const UNKNOWN = "–";
const significant = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
const whole = new Intl.NumberFormat("en");

export const digits = (value) => significant.format(value);
export const milliseconds = (value) => `${digits(value)} ms`;
export const factor = (value) => `${value.toFixed(2)}x`;
export const words = (name) => name.replaceAll("_", " ");
export const counted = (count, noun) => `${whole.format(count)} ${noun}${count === 1 ? "" : "s"}`;
export const someOf = (some, all, noun) => (some < all ? `${whole.format(some)} of ` : "") + counted(all, noun);

function scaled(value, base, units) {
  const power = Math.min(Math.floor(Math.log(Math.abs(value)) / Math.log(base)), units.length - 1);
  return `${digits(value / base ** power)} ${units[power]}`;
}

function amount(value) {
  if (Math.abs(value) >= 100_000) return scaled(value, 1000, ["", "k", "M", "G", "T", "P"]);
  return Number.isInteger(value) ? whole.format(value) : digits(value);
}

export function quantity(value, unit) {
  if (value == null) return UNKNOWN;
  if (unit === "share") return `${(100 * value).toFixed(0)}%`;
  if (unit === "B" && value >= 10_000) return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
  return unit === "count" || unit === "ratio" ? amount(value) : `${amount(value)} ${unit}`;
}
