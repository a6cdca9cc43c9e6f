/** Review in a checkout with the settings that Git for Windows comes with. */
import { expect, test } from "vitest";
import { commit, project } from "../support/folder-program.ts";

const CHECKOUT = `git init -q; git config core.autocrlf true; git config core.filemode false; git config core.symlinks false
for file in a b c; do seq 9 > $file; done; echo 'exact -text' > .gitattributes; seq 9 | sed 's/$/\\r/' > exact
git add -A; git update-index --chmod=+x a; git commit -qm first; rm a b c; git checkout -q .`;
const keepingCrlf = (line, text, file) => `sed -i 's/^${line}\\r$/${text}\\r/' ${file}`;
const droppingCr = (file) => `sed -i 's/\\r$//; s/^2$/two/' ${file}`;

test("line ends that git converts neither conflict, nor stop an undo, nor count as the owner's work", () => {
  const { sh, taskThatDid } = project(`${CHECKOUT}; ${keepingCrlf(5, "draft", "c")}`);
  const task = taskThatDid(`${droppingCr("a")}; sed -i 's/\\r$//' b; git checkout c; seq 3 > new; ${commit("task")}`);
  expect(task.sealed.reverted).toEqual(["c"]);

  sh(keepingCrlf(8, "own", "a"));
  expect(task.land("accept")).toMatchObject({ commits: 1 });
  expect(sh("cat a")).toBe("1 two 3 4 5 6 7 own 9 ".replaceAll(" ", "\r\n"));
  expect(sh("git ls-files --stage a")).toMatch(/^100755/);

  // Switching to another branch and back does this.
  expect(sh("rm new; git checkout -q new; cat new")).toBe("1\r\n2\r\n3\r\n");
  expect(task.land("undo")).not.toHaveProperty("failed");
  expect(sh("ls; git diff --name-only")).toBe("a\nb\nc\nexact\na\nc\n");
  expect(sh("cat a")).toBe("1 2 3 4 5 6 7 own 9 ".replaceAll(" ", "\r\n"));
});

test("line ends that git leaves alone are content, and so are the same lines", () => {
  const { sh, taskThatDid } = project(CHECKOUT);
  const task = taskThatDid(droppingCr("a b exact"));
  sh(`${keepingCrlf(2, "own", "a")}; ${keepingCrlf(8, "own", "b exact")}`);
  expect(task.land("accept").stdout).toContain("conflict with your own changes: a, exact.");
});
