/** Dates and times as they read in an IANA time zone, such as Asia/Kathmandu. */

const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;
const MAX_FORMATS = 32;

/** In this header, the owner's CLI and browser say which zone they are in. */
export const TIME_ZONE_HEADER = "farhand-time-zone";

export const localZone = (): string => new Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

const formats = new Map<string, Intl.DateTimeFormat>();

/** Throws a RangeError for an unknown zone. */
function formatOf(timeZone: string): Intl.DateTimeFormat {
  const format = formats.get(timeZone) ?? new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  if (formats.size >= MAX_FORMATS) formats.clear();
  formats.set(timeZone, format);
  return format;
}

/** Rejects offsets and abbreviations: EST ignores daylight saving, and BST would be read as Bangladesh. */
export function isTimeZone(name: string): boolean {
  if (/^[a-z]{2}t$/i.test(name) && !/^(GMT|UCT)$/i.test(name)) return false;
  try {
    return /^[a-z][\w/+-]{1,63}$/i.test(name) && Boolean(formatOf(name));
  } catch {
    return false;
  }
}

/** Such as "+05:45". */
function offsetText(ms: number, zone: string): string {
  return zone === "UTC" ? "+00:00" : (/[+-]\d\d:\d\d/.exec(formatOf(zone).format(ms))?.[0] ?? "+00:00");
}

const offsetMs = (ms: number, zone: string) => -Date.parse(`1970-01-01T00:00${offsetText(ms, zone)}`);

const clockAt = (ms: number, zone: string) => new Date(ms + offsetMs(ms, zone));

/** Such as "2030-01-31". */
export const dayIn = (ms: number, zone: string) => clockAt(ms, zone).toISOString().slice(0, 10);

/** Such as "2030-01-31T09:00+05:45". */
export const timeIn = (ms: number, zone: string) =>
  clockAt(ms, zone).toISOString().slice(0, 16) + offsetText(ms, zone).replace("+00:00", "Z");

/** Such as "Thu". */
export const weekdayIn = (ms: number, zone: string) => clockAt(ms, zone).toUTCString().slice(0, 3);

export const addDays = (day: string, count: number) => dayIn(Date.parse(day) + count * DAY_MS, "UTC");

/**
 * When the zone's clocks show a time such as "2030-01-31T09:00". A time that comes twice means the first, and one that
 * daylight saving skips moves forward with the clocks.
 */
export function instantOf(clock: string, zone: string): number {
  const asUtc = Date.parse(`${clock}Z`);
  const before = asUtc - offsetMs(asUtc - DAY_MS, zone);
  const after = asUtc - offsetMs(asUtc + DAY_MS, zone);
  return [before, after].find((ms) => clockAt(ms, zone).getTime() === asUtc) ?? before;
}

export const nextMidnight = (ms: number, zone: string) => instantOf(`${addDays(dayIn(ms, zone), 1)}T00:00`, zone);
