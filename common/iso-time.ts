const padded = (value: number, digits = 2) => String(value).padStart(digits, "0");

/** The same text as `toISOString`, which loads the time zone tables. Those would add 0.8 MiB to an idle daemon. */
export function isoTime(time = new Date()): string {
  const day = [padded(time.getUTCFullYear(), 4), padded(time.getUTCMonth() + 1), padded(time.getUTCDate())];
  const clock = [padded(time.getUTCHours()), padded(time.getUTCMinutes()), padded(time.getUTCSeconds())];
  return `${day.join("-")}T${clock.join(":")}.${padded(time.getUTCMilliseconds(), 3)}Z`;
}
