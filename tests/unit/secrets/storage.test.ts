import { expect, test } from "vitest";
import { parseDotenv } from "../../../daemon/secrets/dotenv.ts";
import { inParts } from "../../../daemon/secrets/parts.ts";

/** A keychain with Windows's cap, whose nth write from now can be made to fail. */
function cappedEntries() {
  const held = new Map();
  const entries = {
    held,
    writesLeft: Infinity,
    get: async (name) => held.get(name),
    delete: async (name) => void held.delete(name),
    async set(name, value) {
      if (Buffer.byteLength(value, "utf16le") > 2560 || entries.writesLeft-- === 0) throw new Error("refused");
      held.set(name, value);
    },
  };
  return entries;
}

test("a long value fits capped entries, and a write that fails at any step keeps the old one", async () => {
  const [old, next] = ["é", "ü"].map((letter) => `line ${letter} 🔑\n`.repeat(320));
  const entries = cappedEntries();
  const store = inParts(entries, 1200);
  await store.set("KEY", old);
  const writes = entries.held.size;
  for (let step = 0; step < writes; step++) {
    expect(entries.held.size).toBe(writes);
    entries.writesLeft = step;
    await expect(store.set("KEY", next)).rejects.toThrow("refused");
    expect(await store.get("KEY")).toBe(old);
  }
  await store.set("KEY", next);
  expect(await store.get("KEY")).toBe(next);
});

test("replacing or deleting a long value leaves no part of it, and no value is taken for an index", async () => {
  const entries = cappedEntries();
  const store = inParts(entries, 1200);
  await store.set("KEY", "x".repeat(4096));
  await store.set("KEY", "short");
  expect([...entries.held]).toEqual([["KEY", "short"]]);
  await store.set("KEY", "farhand-parts:00000000:1");
  expect(await store.get("KEY")).toBe("farhand-parts:00000000:1");
  await store.delete("KEY");
  expect(entries.held.size).toBe(0);
});

test("a .env file is read as people write it", () => {
  const lines = [
    "# a comment",
    "export A = one two # beside",
    "B=pa#ss=$HOME",
    String.raw`C="x\ny \"z\" \d" # beside`,
    String.raw`D='x\n`,
    "y'",
    "",
    "E=",
    "F= # nothing",
    "G=first",
    "G=it's",
  ];
  expect(Object.fromEntries(parseDotenv(lines.join("\r\n"), ".env"))).toEqual({
    A: "one two",
    B: "pa#ss=$HOME",
    C: 'x\ny "z" \\d',
    D: "x\\n\ny",
    E: "",
    F: "",
    G: "it's",
  });
});

test.each(['B="hunter2', "hunter2", "B='hunter2' more"])(
  "a broken line is named by its number, not quoted: %s",
  (line) => {
    expect(() => parseDotenv(`A=1\n${line}\n`, ".env")).toThrow(/^Can't read .env, line 2\.(?!.*hunter2)/s);
  },
);
