// Numbers in German spelling. Quantities stay decimal strings, which Intl formats exactly.

import { t } from "./language.js";

const PLACES = 6;
const plain = new Intl.NumberFormat("de-DE", { maximumFractionDigits: PLACES });
const aligned = { minimumFractionDigits: 3, maximumFractionDigits: PLACES };
const unsigned = new Intl.NumberFormat("de-DE", aligned);
const signed = new Intl.NumberFormat("de-DE", { ...aligned, signDisplay: "exceptZero" });
const rough = new Intl.NumberFormat("de-DE", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
});
const UNITS = { KWH: "kWh", M3: "m³", KVARH: "kvarh", KW: "kW", KVAR: "kvar" };

export const NOTHING = "–";

export function number(value) {
  return plain.format(value);
}

export function quantity(decimal, unit) {
  return withUnit(unsigned, decimal, unit);
}

/** For a quantity that is itself only a guess. */
export function estimate(decimal, unit) {
  return withUnit(rough, decimal, unit);
}

export function difference(decimal, unit) {
  return withUnit(signed, decimal, unit);
}

export function percent(decimal) {
  return withUnit(plain, decimal, "%");
}

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), 4);
  return withUnit(plain, (count / 1000 ** power).toFixed(1), ["B", "kB", "MB", "GB", "TB"][power]);
}

export function unitSymbol(unit) {
  return UNITS[unit] ?? unit;
}

export function sum(decimals) {
  return fromMillionths(decimals.reduce((total, each) => total + toMillionths(each), 0n));
}

export function subtract(decimal, other) {
  return fromMillionths(toMillionths(decimal ?? "0") - toMillionths(other ?? "0"));
}

/** Reads what a user typed. "1.250" is refused, since it could be off by a factor of 1000. */
export function parseQuantity(typed) {
  const text = typed.trim().replace("−", "-");
  if (/^-?[1-9]\d{0,2}\.\d{3}$/.test(text)) {
    const [fraction, whole] = [text.replace(".", ","), text.replace(".", "")];
    throw new RangeError(t("This is ambiguous. Write {fraction} or {whole}.", { fraction, whole }));
  }
  if (/^-?\d+(\.\d{1,6})?$/.test(text)) return text;
  if (/^-?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d{1,6})?$/.test(text)) {
    return text.replaceAll(".", "").replace(",", ".");
  }
  throw new RangeError(t("Write a number such as 1.234,5, with at most six decimals."));
}

function withUnit(format, decimal, unit) {
  if (decimal === null || decimal === undefined) return NOTHING;
  return format.format(decimal) + (unit ? `\u00a0${unitSymbol(unit)}` : "");
}

function toMillionths(decimal) {
  const [whole, fraction = ""] = decimal.split(".");
  return BigInt(whole + fraction.padEnd(PLACES, "0"));
}

function fromMillionths(count) {
  const digits = String(count < 0n ? -count : count).padStart(PLACES + 1, "0");
  return `${count < 0n ? "-" : ""}${digits.slice(0, -PLACES)}.${digits.slice(-PLACES)}`;
}
