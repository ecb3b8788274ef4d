// Numbers and times as people read them.

const UNKNOWN = "–";
const formatter = (options) => {
  const format = new Intl.NumberFormat("en", options).format;
  return (value) => (value == null ? UNKNOWN : format(value));
};

export const count = formatter({ maximumFractionDigits: 0 });
export const decimal = formatter({ maximumFractionDigits: 1 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Rounds down, so that 100% means all. */
export const percent = (part, whole) => (whole ? `${Math.floor((1000 * part) / whole) / 10}%` : UNKNOWN);

export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const day = (seconds) => new Date(seconds * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short" });

export function moment(seconds) {
  if (seconds == null) return UNKNOWN;
  return day(seconds) === day(Date.now() / 1000) ? clock(seconds) : `${day(seconds)} ${clock(seconds)}`;
}

export function duration(seconds) {
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : `${Math.floor(seconds)} s`;
}
