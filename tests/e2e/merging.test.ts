/** How a clone's work is merged into the checkout. `task-review` has the same through the commands. */
import { describe, expect, test } from "vitest";
import { commit, edit, LOG, project, SHOP } from "../support/folder-program.ts";
import { has } from "../support/real-parts.ts";

describe.skipIf(process.platform !== "linux")("accept", () => {
  test("merges with near edits, renames and a merge driver, on top of the owner's commits", () => {
    const { sh, taskThatDid } = project(
      `${SHOP}; echo 'log merge=union' > .gitattributes; echo start > log; ${commit("log")}`,
    );
    const task = taskThatDid(`${edit(10, "ten")}; echo task >> log; ${commit("one")}; ${edit(40, "forty", "b")}`);
    sh(`git mv b moved; echo owner >> log; ${commit("mine")}; ${edit(12, "twelve")}`);
    expect(task.land("accept")).toMatchObject({ commits: 1, branch: "main" });
    expect(
      sh(`${LOG}; git status --short; sed -n '10p;12p' a; grep forty moved; cat log; git diff -U0 a | grep '^[-+]\\w'`),
    ).toBe("one\nmine\nlog\nfirst\n M a\n M moved\nten\ntwelve\nforty\nstart\nowner\ntask\n-12\n+twelve\n");
  });

  test.skipIf(!has("sshd"))("keeps signatures where it can, and counts the commits that lose theirs", () => {
    const { sh, taskThatDid } = project(`${SHOP}; ssh-keygen -q -t ed25519 -N '' -f ../key`);
    const key = sh("realpath ../key").trim();
    const signed = (line) =>
      `${edit(line, "task")}; git -c gpg.format=ssh -c user.signingKey=${key} commit -S -qam signed`;
    const tasks = [signed(10), `${signed(20)}; ${signed(30)}`, `${edit(40, "task", "b")}; ${commit("plain")}`].map(
      (script) => taskThatDid(script),
    );
    expect(tasks.map((task) => task.land("accept").unsignedCommits)).toEqual([undefined, 2, undefined]);
    expect(sh("git log --format=raw | grep -c '^gpgsig'; git rev-list --count HEAD")).toBe("1\n5\n");
  });

  test.each(["", "--no-verify"])(
    "leaves the owner's staged and unfinished work theirs, after git commit %s",
    (flag) => {
      const { sh, taskThatDid } = project(
        `${SHOP}; ${edit(1, "staged")}; git add a; ${edit(5, "unstaged")}; echo draft > draft; rm b`,
      );
      const owners = () => sh("git diff --cached -U0 | grep '^[-+]'; git diff -U0 | grep '^[-+]'; git status --short");
      const before = owners();
      const task = taskThatDid(`${edit(20, "task")}; git add -A; git commit -qm task ${flag}`);
      const changes = "git show -U0 --format= | grep '^[-+]'";
      if (!flag) expect(sh(changes, task.clone)).toBe("--- a/a\n+++ b/a\n-20\n+task\n");
      expect(task.land("accept")).toMatchObject({ commits: 1 });
      expect([sh(changes), owners()]).toEqual(["--- a/a\n+++ b/a\n-20\n+task\n", before]);
      task.land("undo");
      expect([sh(LOG), owners()]).toEqual(["first\n", before]);
    },
  );

  test("commits the owner's work only if the task was asked to", () => {
    const { sh, taskThatDid } = project(`${SHOP}; echo draft > draft`);
    expect(() => taskThatDid(`echo more >> draft; ${commit("both")}`)).toThrow(/can't be separated from the owner's/);
    expect(() => taskThatDid(commit("theirs"))).toThrow(/Nothing was committed.*\n.*commitownerswork true/);
    const task = taskThatDid(`git config farhand.commitOwnersWork true; echo more >> draft; ${commit("both")}`);
    expect(task.diff(true)).toContain("may hold your own uncommitted changes");
    task.land("accept");
    expect(sh("git status --short; git show HEAD:draft")).toBe("draft\nmore\n");
  });

  test("never takes out what the owner has committed since, and the task has fetched", () => {
    const { sh, shop, newTask } = project(`${SHOP}; ${edit(1, "owner")}; echo draft > draft`);
    const { prepare, seal, land, clone } = newTask();
    prepare();
    sh(commit("mine"));
    sh(
      `git remote add o ${shop}; git fetch -q o; git reset -q o/main; ${edit(20, "task")}; echo more >> draft; ${commit("task")}`,
      clone,
    );
    seal();
    land("accept");
    expect(sh(`${LOG}; git status --short; git show -U0 | grep '^[-+]\\w'`)).toBe(
      "task\nmine\nfirst\n-20\n+task\n+more\n",
    );
  });

  test("with markers, takes what conflicts and keeps the commits on a branch", () => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(`${edit(10, "task")}; ${edit(40, "forty", "b")}; ${commit("task")}`);
    sh(`${edit(10, "owner")}; git rm -q b; ${commit("mine")}`);
    expect(task.land("accept")).toEqual({
      failed: 3,
      stdout: expect.stringContaining("changes: a, b.\nNothing was changed"),
    });
    expect(sh("git status --short; git branch")).toBe("* main\n");
    expect(task.land("accept", { withMarkers: true })).toMatchObject({ conflicts: "a, b", branches: ["farhand/t"] });
    expect(sh(`sed -n 10,14p a; grep forty b; ${LOG}`)).toBe(
      "<<<<<<< HEAD\nowner\n=======\ntask\n>>>>>>> task\nforty\nmine\nfirst\n",
    );
    task.land("undo");
    expect(sh("git status --short")).toBe("");
  });

  test("measures a task that has rebased from there, and shows what a reviewer needs", () => {
    const { sh, taskThatDid } = project(
      `${SHOP}; git checkout -qb newer; ${edit(1, "upstream")}; ${commit("upstream")}; git checkout -q main`,
    );
    const task =
      taskThatDid(`git mv b c; ${edit(40, "forty", "c")}; echo 1 > uv.lock; git add -A; git commit -qm 'Move b' -m Because.
      git rebase -q newer; mkdir -p out/__pycache__; echo report | tee out/report.html > out/__pycache__/x`);
    expect(task.sealed).toMatchObject({ files: 2, commits: 1, products: 1 });
    expect(task.diff(true)).toMatch(
      /^Commits:\n {2}\w+ Move b\n +Because\.\n\nFiles:\n {2}b => c +\| 2 \+-\n[\s\S]*made:\n {2}out\/report.html\n\nuv.lock changed\. Install.*\n\nIt builds on 1 commit.*\n {2}\w+ upstream\n\n$/,
    );
    expect(task.diff()).toMatch(/rename from b\n/);
    expect(task.diff()).not.toContain("+upstream");
    task.land("accept");
    expect(sh(`${LOG}; git status --short; ls out`)).toBe("Move b\nupstream\nfirst\nreport.html\n");
  });

  test("brings the commits after an apply, and an edit outside a sparse checkout", () => {
    const { sh, taskThatDid } = project(
      `${SHOP}; mkdir web api; echo w > web/w; echo a > api/a; ${commit("two")}; git sparse-checkout set web`,
    );
    const task = taskThatDid(`git sparse-checkout add api; echo more | tee -a api/a >> web/w; ${commit("task")}`);
    task.land("apply");
    expect(sh(`${LOG}; cat api/a; git branch`)).toBe("two\nfirst\na\nmore\n* main\n");
    expect(task.land("accept")).toMatchObject({ commits: 1, landings: 1 });
    expect(sh(`${LOG}; git status --short`)).toBe("task\ntwo\nfirst\n");
    task.land("undo");
    expect(sh(`${LOG}; git status --short`)).toBe("two\nfirst\n");
  });

  test("can be undone until the owner builds on it, and then says what to do instead", () => {
    const { sh, taskThatDid } = project(`${SHOP}; chmod 600 b`);
    const task = taskThatDid(`${edit(10, "task")}; rm b; ${commit("task")}`);
    task.land("accept");
    sh(edit(10, "x").replace("^10$", "^task$"));
    expect(task.land("undo").stdout).toMatch(/changed the same lines of a\. Nothing was changed/);
    sh(`git checkout -q a; ${edit(20, "owner")}; ${commit("mine")}`);
    const [, command] = /commits on top of its own.*\n.*`(git revert .*)`/.exec(task.land("undo").stdout);
    expect(sh(`${command} -n >&2; git diff --cached --name-only; git reset -q --hard`)).toBe("a\nb\n");
    sh("git reset -q HEAD~");
    expect(task.land("undo").failed).toBeUndefined();
    expect(sh(`${LOG}; git diff -U0 | grep '^[-+]\\w'; stat -c %a b`)).toBe("first\n-20\n+owner\n600\n");
  });
});
