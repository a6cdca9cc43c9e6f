import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { tellsOfFullDisk } from "../../../common/full-disk.ts";
import { makeTemporaryFolder } from "../../../daemon/processes/temporary-folder.ts";
import { scratchFolder } from "./scratch.ts";

test("a dead process's temporary folder is removed, and nothing that may be in use or is another's", () => {
  const [parent, elsewhere] = [scratchFolder(), scratchFolder()];
  const living = basename(makeTemporaryFolder("trust", parent));
  const namespace = living.split("-")[3];
  const otherNamespace = namespace === "a" ? "b" : "a";
  const dead = spawnSync(process.execPath, ["--version"]).pid.toString(36);
  const removed = [`farhand-trust-${dead}-${namespace}-killed`, `farhand-trust-${dead}-${otherNamespace}-oldone`];
  const kept = [`farhand-trust-${dead}-${otherNamespace}-recent`, "farhand-trust-notes"];
  for (const name of [...removed, ...kept]) mkdirSync(join(parent, name, "inner"), { recursive: true });
  for (const name of [removed[1], kept[1], living]) utimesSync(join(parent, name), 0, 0);
  const link = `farhand-trust-${dead}-${namespace}-linked`;
  writeFileSync(join(elsewhere, "work"), "");
  symlinkSync(elsewhere, join(parent, link), "junction");

  const made = basename(makeTemporaryFolder("trust", parent));

  expect(readdirSync(parent).sort()).toEqual([living, made, link, ...kept].sort());
  expect(readdirSync(elsewhere)).toEqual(["work"]);
});

test.each([
  "ENOSPC: no space left on device, write",
  "cp: error writing 'big': No space left on device",
  "write /tmp/go-build1/b001/_pkg_.a: no space left on device",
])("%s tells of a full disk", (complaint) => {
  expect(tellsOfFullDisk(complaint)).toBe(true);
});
