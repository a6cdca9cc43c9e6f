/** Accept where the task's history, or the way there, is not a straight line. */
import { describe, expect, test } from "vitest";
import { commit, edit, LOG, project, SHOP } from "../support/folder-program.ts";

const STATE = `${LOG}; git status --short`;
const newer = (change) => `git checkout -qb newer; ${change}; ${commit("upstream")}; git checkout -q main`;

describe.skipIf(process.platform !== "linux")("accept", () => {
  test("works once a conflict with uncommitted work is resolved, and not before", () => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(`${edit(10, "task")}; ${commit("task")}`);
    sh(edit(10, "owner"));
    task.sendBack();
    task.seal();
    expect(task.land("accept").failed).toBe(3);
    expect(task.sendBack().notes.join()).toMatch(/Resolve the markers.*: a\./);
    expect(() => sh(`sed -i '/^[<=>]/d' a; ${commit("both")}`, task.clone)).toThrow(/can't be separated/);
    sh("git reset -q; echo c > c; git add c; git commit -qm c", task.clone);
    task.seal();
    task.land("accept");
    expect(sh(`${STATE}; sed -n 10,11p a`)).toBe("c\ntask\nfirst\n M a\nowner\ntask\n");
  });

  test("keeps both sides of a binary conflict", () => {
    const { sh, taskThatDid } = project(`${SHOP}; printf 'x\\0base' > bin; ${commit("bin")}`);
    const task = taskThatDid("printf 'x\\0task' > bin");
    sh("printf 'x\\0owner' > bin");
    task.land("accept", { withMarkers: true });
    expect(sh("cat bin bin~task")).toBe("x\0ownerx\0task");
    task.land("undo");
    task.sendBack();
    task.seal();
    expect(task.land("accept").failed).toBe(3);
  });

  test("after an apply, brings the upstream files and those that the owner has put aside", () => {
    const { sh, taskThatDid } = project(`${SHOP}; ${newer(edit(1, "upstream"))}`);
    const task = taskThatDid(`${edit(40, "task", "b")}; ${commit("task")}; git rebase -q newer; echo new > new`);
    task.land("apply");
    sh("git stash -q; echo owner > new");
    task.land("accept");
    expect(sh(`${STATE}; cat new`)).toBe("task\nupstream\nfirst\n?? new\nowner\n");
    sh("echo new > new");
    task.land("undo");
    expect(sh(STATE)).toBe("first\n");
  });

  test("after an apply and a send-back, brings the earlier commits and the newer report", () => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(`${edit(40, "one", "b")}; ${commit("one")}; echo first > out`);
    task.land("apply");
    task.sendBack(true);
    sh(`${edit(41, "two", "b")}; ${commit("two")}; echo second > out`, task.clone);
    task.seal();
    task.land("accept");
    expect(sh(`${STATE}; cat out`)).toBe("two\none\nfirst\nsecond\n");
    task.land("undo");
    expect(sh("cat out")).toBe("first\n");
  });

  test("takes an amended commit of the owner's as a change to the files", () => {
    const { sh, taskThatDid } = project(`${SHOP}; touch bad; echo good > good; ${commit("two")}`);
    const task = taskThatDid("git rm -q bad; git commit -q --amend -m better");
    expect(task.diff(true)).toMatch(/delete mode \d+ bad[\s\S]*amends or drops commits of yours/);
    expect(task.land("accept")).toMatchObject({ branches: ["farhand/t"] });
    expect(sh(STATE)).toBe("two\nfirst\n D bad\n");
  });

  test("never copies an upstream commit, nor brings a branch that the task only looked at", () => {
    const { sh, taskThatDid } = project(`${SHOP}; ${newer(edit(1, "upstream"))}`);
    taskThatDid("git checkout -q newer; echo notes > notes").land("accept");
    expect(sh(STATE)).toBe("first\n?? notes\n");
    const task = taskThatDid(`git merge -q newer; ${edit(40, "task", "b")}; ${commit("task")}`);
    sh(commit("mine"));
    task.land("accept");
    expect(sh("git log --all --format=%s | grep -c upstream; git status --short; head -1 a")).toBe("1\nupstream\n");
  });

  test("sees through changed line ends, after a rebase and after a push", () => {
    const crlf = (line, text) => `sed -i 's/^${line}\\r/${text}\\r/' a`;
    const { sh, taskThatDid } = project(
      `${SHOP}; echo '* text eol=crlf' > .gitattributes; ${commit("crlf")}; rm a; git checkout -q a; ${newer(crlf(1, "upstream"))}`,
    );
    const task = taskThatDid(`${crlf(20, "task")}; ${commit("task")}; git rebase -q newer`);
    sh(`git merge -q newer; ${crlf(10, "owner")}`);
    task.land("accept");
    expect(sh("grep '[a-z]' a")).toBe("upstream\r\nowner\r\ntask\r\n");
    sh(commit("mine"));
    const push = "git remote add o https://example.invalid/x; git update-ref -m 'update by push' refs/remotes/o/t HEAD";
    expect(taskThatDid(`${crlf(25, "pushed")}; ${commit("pushed")}; ${push}`).sealed.pushed).toBe(true);
  });

  test("keeps the commit that a submodule is pinned to", () => {
    const { sh, taskThatDid } = project(
      `git init -q ../lib; git -C ../lib commit -qm lib --allow-empty; ${SHOP}; git -c protocol.file.allow=always submodule -q add ../lib lib; ${commit("lib")}`,
    );
    const task = taskThatDid(`cd lib; echo t > t; ${commit("task")}; cd ..; ${commit("bump")}`);
    sh(`cd lib; echo o > o; ${commit("mine")}`);
    expect(task.diff(true)).toContain("It sets the submodule lib to");
    task.land("accept");
    expect(sh("git -C lib log -1 --format=%s $(git rev-parse HEAD:lib); ls lib")).toBe("task\no\nt\n");
  });
});
