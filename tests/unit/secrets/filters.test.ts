import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { maskerFor } from "../../../daemon/secrets/masker.ts";
import { Scrubber, scrubbedSpellings } from "../../../daemon/secrets/scrubber.ts";

const SEEDED = { seed: 1, numRuns: 300 };
const base64 = (text) => Buffer.from(text).toString("base64");
const textOf = (alphabet, minLength, maxLength) =>
  fc.string({ unit: fc.constantFrom(...alphabet), minLength, maxLength });
const tokens = textOf("abcXYZ019+/=&é", 12, 60);
const noise = textOf("abc \n\r'-", 0, 40);
const sizes = fc.array(fc.integer({ min: 1, max: 50 }), { minLength: 1 });

/** Feeds the text in pieces of the given sizes, over and over. */
function through(filter, text, pieces = [Infinity]) {
  const bytes = Buffer.from(text);
  const output = [];
  for (let start = 0, turn = 0; start < bytes.length; turn++) {
    const end = start + pieces[turn % pieces.length];
    output.push(filter.push(bytes.subarray(start, end)));
    start = end;
  }
  return Buffer.concat([...output, filter.end()]).toString();
}

describe("the scrubber", () => {
  const scrubber = (value) => new Scrubber(scrubbedSpellings(value)).stream();

  test("stars out the value and nothing else, however the body is cut up", () => {
    const lead = fc.nat(3000).map((length) => "-".repeat(length));
    fc.assert(
      fc.property(tokens, lead, noise, sizes, (value, before, after, pieces) => {
        const stars = "*".repeat(Buffer.byteLength(value));
        const body = (secret) => `${before}${secret}${secret}-${after}-${secret}`;
        expect(through(scrubber(value), body(value), pieces)).toBe(body(stars));
      }),
      SEEDED,
    );
  });

  test("finds the value anywhere among bytes that aren't text", () => {
    const bytes = fc.uint8Array({ maxLength: 6000, size: "max" });
    fc.assert(
      fc.property(textOf("abcXYZ019_", 12, 60), bytes, bytes, sizes, (value, before, after, pieces) => {
        const body = (text) => Buffer.concat([before, Buffer.from(text), after, Buffer.from(`\0${text}`)]);
        for (const cut of [pieces, [Infinity]])
          expect(through(scrubber(value), body(value), cut)).toBe(String(body("*".repeat(value.length))));
      }),
      { ...SEEDED, numRuns: 100 },
    );
  });

  test("leaves at most a character at each end of the value's base64, at any alignment", () => {
    fc.assert(
      fc.property(tokens, fc.nat(2), sizes, (value, offset, pieces) => {
        const scrubbed = through(scrubber(value), base64("x".repeat(offset) + value), pieces);
        expect(scrubbed).toMatch(new RegExp(`^.{0,${offset + 1}}\\*+.?=*$`));
      }),
      SEEDED,
    );
  });

  test("passes on the same amount at each step whatever the value is, even when the text nearly matches it", () => {
    fc.assert(
      fc.property(tokens, tokens, fc.array(fc.oneof(noise, fc.nat(11))), (value, other, parts) => {
        const chunks = parts.map((part) => Buffer.from(typeof part === "number" ? value.slice(0, part) : part));
        const steps = (filter) => chunks.map((chunk) => filter.push(chunk).length);
        expect(steps(scrubber(value))).toEqual(steps(scrubber(other)));
      }),
      SEEDED,
    );
  });

  test("holds back no finished line, and a bounded amount of an endless one", () => {
    const stream = scrubber("a-token-of-some-length");
    expect(`${stream.push(Buffer.from("Counting: 5%\rCount"))}`).toBe("Counting: 5%\r");
    expect(stream.push(Buffer.alloc(100_000, "x")).length).toBe(100_005 - 1024);
  });
});

describe("the masker", () => {
  const wrap = (text, width) => text.replace(new RegExp(`.{${width}}`, "g"), "$&\r\n");

  test("gives the same output however it is cut up, with no line of the value in it", () => {
    const values = fc.array(tokens, { minLength: 1, maxLength: 3 });
    fc.assert(
      fc.property(values, noise, noise, sizes, (lines, before, after, pieces) => {
        const value = lines.join("\n");
        const output = [before, value, after, lines.join(" "), value.slice(0, 5), lines.at(-1), base64(value)].join(
          "\r\n",
        );
        const masked = through(maskerFor([value]), output, pieces);
        expect(masked).toBe(through(maskerFor([value]), output));
        for (const line of [...lines, base64(value)]) expect(masked).not.toContain(line);
      }),
      SEEDED,
    );
  });

  test("masks base64 at any alignment and wrapped at any width, and URL encoding", () => {
    fc.assert(
      fc.property(tokens, fc.nat(2), fc.integer({ min: 8, max: 76 }), sizes, (value, offset, width, pieces) => {
        const mask = (text) => through(maskerFor([value]), text, pieces);
        expect(mask(wrap(base64("x".repeat(offset) + value), width))).toMatch(/^.{0,3}\[masked\][\s=]*.?[\s=]*$/);
        expect(mask(`?p=${encodeURIComponent(value)}#`)).toBe("?p=[masked]#");
      }),
      SEEDED,
    );
  });

  test("changes nothing in output that doesn't hold the value", () => {
    fc.assert(
      fc.property(noise, sizes, (text, pieces) => {
        expect(through(maskerFor(["abc-abc-Z"]), text, pieces)).toBe(text);
      }),
      SEEDED,
    );
  });

  test.each(["C", "C.UTF-8"])("masks a three-line value however a real shell prints it (%s)", (LC_ALL) => {
    const value = `alpha's  "bravo" $charlie\n\tdélta\\echo&foxtrot\ngolf!hotel`;
    const script = `exec 2>&1; echo "$S"; echo $S; printf '%q\\n' "$S"; declare -p S; env | tac; set -x; : "$S" $S; sh -xc ': "$S"'`;
    const printed = execFileSync("bash", ["--norc", "-c", script], {
      env: { PATH: "/usr/bin:/bin", LC_ALL, S: value },
    });
    const words = /alpha|bravo|charlie|lta|foxtrot|golf|hotel/;
    expect(`${printed}`).toMatch(words);
    expect(through(maskerFor([value]), `${printed}`.replaceAll("\n", "\r\n"), [7])).not.toMatch(words);
  });

  test("holds back half a value for as long as it takes, but not a finished line or a prompt", () => {
    const masker = maskerFor(["your-password"]);
    const push = (text) => Buffer.from(masker.push(Buffer.from(text))).toString();
    expect(["ready\n", "Name: ", "is your-pa", "ssword!"].map(push)).toEqual(["ready\n", "Name: ", "is ", "[masked]!"]);
  });
});
