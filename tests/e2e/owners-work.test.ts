/** What is the owner's stays out of a task's commits and of its review. */
import { describe, expect, test } from "vitest";
import { commit, edit, LOG, project, SHOP } from "../support/folder-program.ts";

const CHANGED_LINES = "git show -U0 --format= | grep '^[-+]\\w'";
const CRYPT =
  "git config filter.crypt.clean 'tr a-z n-za-m'; git config filter.crypt.smudge 'tr a-z n-za-m'; echo 'secret filter=crypt' > .gitattributes; echo password > secret";

describe.skipIf(process.platform !== "linux")("no commit of a task's has", () => {
  test.each(["", "--no-verify"])("what the owner began before a send-back, even after an undo %s", (flag) => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(`${edit(40, "one", "b")}; ${commit("one")}`);
    task.land("accept");
    sh(`${edit(1, "unfinished")}; echo draft > draft`);
    task.sendBack(true);
    sh(`${edit(50, "two", "b")}; ${commit(`two ${flag}`)}`, task.clone);
    if (!flag) expect(sh(CHANGED_LINES, task.clone)).toBe("-50\n+two\n");
    task.seal();
    task.land("undo");
    task.seal();
    task.land("accept");
    expect(sh(`${LOG}; git status --short; ${CHANGED_LINES}`)).toBe("two\none\nfirst\n M a\n?? draft\n-50\n+two\n");
  });

  test("the owner's edit of a renamed file, their ignored file, or a stash of their work", () => {
    const { sh, taskThatDid } = project(`${SHOP}; ${edit(1, "unfinished")}; echo token > out`);
    const task = taskThatDid(`git stash -q; git stash apply -q; git mv a c; echo dist > .gitignore; ${commit("task")}`);
    expect(sh("git ls-tree --name-only HEAD; git show HEAD:c | head -1", task.clone)).toBe(".gitignore\nb\nc\n1\n");
    task.land("accept");
    expect(sh("git status --short; git branch; head -1 c")).toBe(" M c\n?? out\n* main\nunfinished\n");
  });

  test.each([false, true])("the owner's work on a side branch that skipped the hook (sent back: %s)", (sentBack) => {
    const { sh, taskThatDid } = project(`${SHOP}; ${edit(1, "unfinished")}; echo draft > draft`);
    const task = taskThatDid(`git checkout -qb side; ${edit(20, "one")}; ${commit("one --no-verify")}
      ${edit(40, "two", "b")}; ${commit("two --no-verify")}; git checkout -q farhand/t`);
    if (sentBack) {
      sh("git checkout -q a; rm draft");
      task.sendBack();
      sh(`git checkout -q side; echo three > c; ${commit("three")}; git checkout -q farhand/t`, task.clone);
      task.seal();
    }
    expect(task.land("accept")).toMatchObject({ branches: ["farhand/t-side"] });
    expect(sh("git log -p -U0 --format= main..farhand/t-side | grep '^[-+]\\w'")).toBe(
      `${sentBack ? "+three\n" : ""}-40\n+two\n-20\n+one\n`,
    );
  });

  test("the owner's work on the branch that an accept with markers leaves", () => {
    const { sh, taskThatDid } = project(`${SHOP}; echo draft > draft`);
    const task = taskThatDid(`${edit(10, "task")}; ${commit("task --no-verify")}`);
    sh(`${edit(10, "owner")}; git commit -qam mine`);
    expect(task.land("accept", { withMarkers: true })).toMatchObject({ branches: ["farhand/t"] });
    expect(sh("git show --name-only --format=%s farhand/t")).toBe("task\n\na\n");
  });

  test("work of the owner's that can't be taken out: that branch stays in the clone, and the others arrive", () => {
    const { sh, taskThatDid } = project(
      `${SHOP}; git checkout -qb old; ${edit(1, "old")}; ${commit("old")}; git checkout -q main; ${edit(1, "unfinished")}`,
    );
    const task = taskThatDid(`git checkout -qb mixed; ${edit("unfinished", "unfinished too")}
      ${commit("mixed --no-verify")}; git checkout -qb fix old; ${edit(20, "fix")}; ${commit("fix --no-verify")}
      git checkout -q farhand/t; ${edit(1, "unfinished")}`);
    expect(task.land("accept")).toMatchObject({
      branches: ["farhand/t-fix"],
      commitsProblem: expect.stringMatching(/mixed .*your uncommitted/),
    });
    expect(sh("git log --all -p | grep -c unfinished || true; git show farhand/t-fix:a | grep '[a-z]'")).toBe(
      "0\nold\nfix\n",
    );
  });

  test("the plain text of a file that the owner began to encrypt before a send-back", () => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(edit(40, "task", "b"));
    sh(`${CRYPT}; ${commit("crypt")}`);
    task.sendBack();
    sh(`echo more >> secret; ${commit("task")}`, task.clone);
    task.seal();
    task.land("accept");
    expect(sh("git cat-file blob HEAD:secret; cat secret")).toBe("cnffjbeq\nzber\npassword\nmore\n");
  });
});

describe.skipIf(process.platform !== "linux")("a hidden file", () => {
  test("is not shown after a rebase, and accept waits until the owner has pulled it", () => {
    const { sh, taskThatDid } = project(
      `${SHOP}; echo OLD > .env; ${commit("env")}; git checkout -qb newer; echo NEW > .env; ${commit("up")}; git checkout -q main`,
    );
    const task = taskThatDid(`${edit(1, "task")}; git commit -qam task; git rebase -q newer`);
    expect(task.diff()).not.toMatch(/OLD|NEW/);
    expect(task.land("accept").stdout).toMatch(/hidden files.*: \.env\. Nothing was changed/);
    sh("git merge -q newer");
    task.land("accept");
    expect(sh(`${LOG}; git status --short; cat .env`)).toBe("task\nup\nenv\nfirst\nNEW\n");
  });

  test("of the owner's never becomes tracked, and one that stays in the clone is named", () => {
    const { sh, taskThatDid } = project(`${SHOP}; echo SECRET > .env; echo .env >> .git/info/exclude`);
    const task = taskThatDid("echo TASK > .env; git add -f .env; git commit -qm env");
    expect(task.land("accept").failed).toBe(1);
    expect(task.land("accept", { withMarkers: true })).toMatchObject({
      branches: ["farhand/t"],
      leftInClone: [".env"],
    });
    expect(sh(`${LOG}; git status --short; cat .env`)).toBe("first\nSECRET\n");
  });
});
