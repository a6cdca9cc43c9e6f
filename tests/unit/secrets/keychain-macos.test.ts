import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MACOS_ENTRY_LENGTH, macosKeychain } from "../../../daemon/secrets/keychain-macos.ts";
import { inParts } from "../../../daemon/secrets/parts.ts";
import { scratchFolder } from "../daemon/scratch.ts";

/** Stands for /usr/bin/security, with its exit codes and its limit on a line. */
const SECURITY = String.raw`#!/bin/bash
cd "$(dirname "$0")"; echo "$@" >> arguments
[ ! -e refusal ] || { cat refusal - >&2; exit 36; }
if [ "$1" = -i ]; then read -r -n 4095 line; set -- $line; fi
case $1 in
  add-generic-password) printf %b "$(echo "$8" | sed 's/../\\x&/g')" > "$4.$6";;
  find-generic-password) [ -e "$3.$5" ] || exit 44; cat "$3.$5"; echo;;
  delete-generic-password) rm "$3.$5" || exit 44;;
esac`;

function keychain() {
  const folder = scratchFolder();
  writeFileSync(join(folder, "security"), SECURITY, { mode: 0o755 });
  return { folder, store: inParts(macosKeychain("farhand-1", join(folder, "security")), MACOS_ENTRY_LENGTH) };
}

test("any value goes into macOS's keychain and comes back, and is never an argument", async () => {
  const { folder, store } = keychain();
  for (const value of [` a "quoted" \\ value `, "x".repeat(MACOS_ENTRY_LENGTH), "é\n".repeat(1000)]) {
    await store.set("TOKEN", value);
    expect(await store.get("TOKEN")).toBe(value);
  }
  await store.delete("TOKEN");
  await store.delete("TOKEN");
  expect([await store.get("TOKEN"), existsSync(join(folder, "farhand-1.TOKEN"))]).toEqual([undefined, false]);
  expect(readFileSync(join(folder, "arguments"), "utf8")).not.toMatch(/quoted|xxx|-X|add-/);
});

test("a keychain that refuses is not taken for an empty one, and its complaint shows no value", async () => {
  const { folder, store } = keychain();
  writeFileSync(join(folder, "refusal"), "security: User interaction is not allowed.\n");
  await expect(store.get("TOKEN")).rejects.toThrow("The keychain is locked.");
  writeFileSync(join(folder, "refusal"), "security: can't do ");
  const failing = macosKeychain("farhand-1", join(folder, "security")).set("TOKEN", "abc");
  await expect(failing).rejects.toThrow(/^Can't use the keychain: security: can't do .* TOKEN …/);
});
