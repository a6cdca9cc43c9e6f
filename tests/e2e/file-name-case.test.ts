/** These matter on a disk that folds case, such as a Mac's. Point TMPDIR at one to try them elsewhere. */
import { expect, test } from "vitest";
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
