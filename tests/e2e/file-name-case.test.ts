/** These matter on a disk that folds case, such as a Mac's. Point TMPDIR at one to try them elsewhere. */
import { expect, test } from "vitest";
import { targetsOf } from "../../daemon/folders/in-place/command-targets.ts";
import { addToHistory } from "../../daemon/folders/in-place/history.ts";
import { project } from "../support/folder-program.ts";

const SHOP = "git init -q; mkdir Lib; echo 1 > Foo; echo 2 > Lib/x; git add -A; git commit -qm first";
const FILES = "grep -r . -- * | LC_ALL=C sort | xargs";

test.each([
  ["a commit that renames a file", ":", "git mv Foo foo; git commit -qm rename", "Lib/x:2 foo:1"],
  ["a file renamed without git, and edited", ":", "mv Foo t; mv t foo; echo 3 >> foo", "Lib/x:2 foo:1 foo:3"],
  ["a renamed folder", ":", "git mv Lib t; git mv t lib; echo 3 > lib/x", "Foo:1 lib/x:3"],
  ["an edit of a file that the owner has just renamed", "git mv Foo foo", "echo 3 > foo", "Lib/x:2 foo:3"],
])("a change of case alone survives accept and undo: %s", (_name, owners, tasks, accepted) => {
  const { sh, taskThatDid } = project(`${SHOP}; ${owners}`);
  const before = sh(`${FILES}; git status --short`);
  const task = taskThatDid(tasks);

  expect(task.land("accept")).toMatchObject({ landings: 1 });
  expect(sh(FILES)).toBe(`${accepted}\n`);
  expect(task.land("undo")).not.toHaveProperty("failed");
  expect(sh(`${FILES}; git status --short`)).toBe(before);
});

/** A task that has run a command in the checkout itself, and has ended. */
function didInPlace(line) {
  const { sh, shop, newTask } = project(SHOP);
  const { own, run } = newTask();
  run({ prepare: { wanted: "FOLDER_KIND_IN_PLACE", inPlace: {} } }, shop);
  // The keeper records each command in this way.
  addToHistory(own, { files: [], running: [{ jobId: "job", startedAt: Date.now(), ...targetsOf(line, shop, shop) }] });
  sh(line);
  run({ compare: { kind: "FOLDER_KIND_IN_PLACE", purpose: "PURPOSE_SEAL" } }, shop);
  return { move: (inPlaceMove) => run({ inPlaceMove }, shop), files: () => sh(FILES).trim() };
}

test.each([
  ["a file", "mv Foo t; mv t foo; echo 3 > foo", "Lib/x:2 foo:3"],
  ["a folder", "mv Lib t; mv t lib; echo 3 > lib/x", "Foo:1 lib/x:3"],
])("a change of case, made in place, survives undo and apply: %s", (_name, line, applied) => {
  const { move, files } = didInPlace(line);
  move({ undo: true });
  expect(files()).toBe("Foo:1 Lib/x:2");
  move({ undo: false });
  expect(files()).toBe(applied);
});

test("a file whose case was changed in place is kept when its old name is undone first", () => {
  const { move, files } = didInPlace("mv Foo t; mv t foo");
  move({ undo: true, paths: ["Foo"] });
  move({ undo: true });
  expect(files()).toBe("Foo:1 Lib/x:2");
});
