import fc from "fast-check";
import { expect, test } from "vitest";
import { messageSplitter, withHeader } from "../../../common/length-prefixed.ts";

const FRAMING = { headerBytes: 5, maxBytes: 40 };

test("messages come out whole and in order, however the stream is cut up", () => {
  const property = fc.property(
    fc.array(fc.uint8Array({ maxLength: 40 })),
    fc.infiniteStream(fc.nat(60)),
    (messages, sizes) => {
      const stream = Buffer.concat(messages.map((message) => withHeader(FRAMING, message)));
      const [split, found] = [messageSplitter(FRAMING), []];
      for (let at = 0, end = 0; at < stream.length; at = end) {
        end = at + sizes.next().value + 1;
        found.push(...split(stream.subarray(at, end)));
      }
      expect(found).toEqual(messages.map((message) => Buffer.from(message)));
    },
  );
  fc.assert(property, { seed: 5 });
});

test("one that is too long is refused by its header alone", () => {
  expect(() => [...messageSplitter(FRAMING)(Buffer.from([0, 0, 0, 0, 41]))]).toThrow("41 bytes is over the limit");
});
