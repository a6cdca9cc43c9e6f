/** The folder program, told that it is on Windows, among files that other programs hold open as they do there. */
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { targetsOf } from "../../daemon/folders/in-place/command-targets.ts";
import { addToHistory } from "../../daemon/folders/in-place/history.ts";
import { commit, project } from "../support/folder-program.ts";

/** The owner's *.locked can't be opened, and their *.open can't be replaced. A copy keeps its original's time. */
const AS_WINDOWS = `
require("node:os");
Object.defineProperty(process, "platform", { value: "win32" });
const fs = require("node:fs");
const refuse = (name, at, ending) => {
  const real = fs[name];
  fs[name] = (...args) => {
    if (String(args[at]).startsWith(process.cwd()) && String(args[at]).endsWith(ending)) throw Object.assign(new Error("in use"), { code: "EBUSY" });
    return real(...args);
  };
};
const copy = fs.copyFileSync;
fs.copyFileSync = (from, to, mode) => { copy(from, to, mode); fs.utimesSync(to, new Date(), fs.statSync(from).mtime); };
Atomics.wait = () => {};
refuse("openSync", 0, ".locked");
refuse("copyFileSync", 0, ".locked");
refuse("renameSync", 1, ".open");`;

function onWindows(setUp) {
  const made = project(setUp);
  appendFileSync(join(made.root, "crash.cjs"), AS_WINDOWS);
  return made;
}

test("a locked file doesn't stop a clone, and isn't taken for deleted", () => {
  const { sh, newTask } = onWindows(
    `git init -q; echo old > db.locked; ${commit("first")}; echo newer > db.locked; touch index.locked new`,
  );
  const task = newTask();
  expect(task.prepare()).toMatchObject({ kind: "FOLDER_KIND_CLONE" });
  expect(sh("git status --short; cat db.locked", task.clone)).toBe("?? new\nold\n");
});

test("in place, a locked file is left out, and undo leaves no draft and no old time", () => {
  const { shop, sh, newTask } = onWindows("mkdir z; touch -t 200101010000 index.locked code z/report.open");
  const { own, run } = newTask();
  const { inPlace } = run({ prepare: { wanted: "FOLDER_KIND_IN_PLACE", inPlace: {} } }, shop);
  expect(inPlace).toEqual({ tooLarge: [join(shop, "index.locked")] });

  const line = "echo new > code; echo new > z/report.open";
  addToHistory(own, { files: [], running: [{ jobId: "job", startedAt: Date.now(), ...targetsOf(line, shop, shop) }] });
  sh(line);
  run({ compare: { kind: "FOLDER_KIND_PLAIN", purpose: "PURPOSE_SEAL" } }, shop);
  expect(run({ inPlaceMove: { undo: true } }, shop)).toMatchObject({
    moved: { names: ["code"] },
    failed: { names: ["z/report.open (EBUSY)"] },
  });
  expect(sh("ls -A z; find code -newer index.locked")).toBe("report.open\ncode\n");
});
