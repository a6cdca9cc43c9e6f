import fc from "fast-check";
import { expect, test } from "vitest";
import { isoTime } from "../../../common/iso-time.ts";

test("a time is written as toISOString writes it", () => {
  const times = fc.date({ min: new Date(0), max: new Date("9999-12-31"), noInvalidDate: true });
  fc.assert(fc.property(times, (time) => void expect(isoTime(time)).toBe(time.toISOString())));
});
