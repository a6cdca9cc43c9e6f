/** A task that is sent back after its work has reached the owner by another way than accept. */
import { describe, expect, test } from "vitest";
import { commit, edit, LOG, project, SHOP } from "../support/folder-program.ts";

const STATE = `${LOG}; git status --short`;
const PUSH = `git config remote.o.url https://example.invalid/x; git update-ref -m 'update by push' refs/remotes/o/t HEAD`;
const TWO_COMMITS = `${edit(10, "draft")}; ${commit("one")}; ${edit("draft", "task")}; ${commit("two")}; ${PUSH}`;
const SQUASH = `${edit(10, "task")}; git commit -qam squashed`;
const REBASE = `${edit(10, "draft")}; git commit -qam one; ${edit("draft", "task")}; git commit -qam two`;

describe.skipIf(process.platform !== "linux")("pushed work", () => {
  test.each([
    ["squashed", SQUASH],
    ["rebased", REBASE],
  ])("that was %s into the owner's branch is followed up on their code, and isn't brought again", (_, merge) => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(TWO_COMMITS);
    sh(`${edit(40, "before", "b")}; ${commit("before")}; ${merge}; ${edit("task", "later")}; ${commit("later")}`);
    const log = sh(LOG);
    expect(task.sendBack().notes.join()).toMatch(/push .* to a new branch/);
    expect(sh(`${STATE}; sed -n 10p a`, task.clone)).toBe(`${log}later\n`);
    sh(`${edit(20, "more")}; ${commit("more")}`, task.clone);
    expect(task.seal()).toMatchObject({ files: 1, addedLines: 1, commits: 1 });
    expect(task.land("accept")).toMatchObject({ commits: 1 });
    expect(sh(`${STATE}; git branch; grep '[a-z]' a`)).toBe(`more\n${log}* main\nlater\nmore\n`);
  });

  test.each([true, false])("that was squashed leaves only the unpushed rest to accept (sent back: %s)", (sentBack) => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(`${TWO_COMMITS}; ${edit(20, "more")}; ${commit("more")}; echo notes > notes`);
    sh(`${SQUASH}; ${edit("task", "later")}; ${commit("later")}`);
    if (sentBack) {
      task.sendBack();
      task.seal();
    }
    expect(task.land("accept")).toMatchObject({ commits: 1 });
    expect(sh(`${STATE}; grep '[a-z]' a`)).toBe("more\nlater\nsquashed\nfirst\n?? notes\nlater\nmore\n");
  });

  test("that the task has since taken back in its files keeps that change through a send-back", () => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(`${TWO_COMMITS}; ${edit("task", 10)}`);
    expect(task.sealed.pushed).toBeUndefined();
    sh(SQUASH);
    task.sendBack();
    expect(sh(`${STATE}; sed -n 10p a`, task.clone)).toBe("squashed\nfirst\n M a\n10\n");
  });

  test("that the owner hasn't merged goes on as it was", () => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(TWO_COMMITS);
    sh(`${edit(20, "owner")}; ${commit("mine")}`);
    task.sendBack();
    expect(sh(STATE, task.clone)).toBe("two\none\nfirst\n");
  });

  test.each([
    ["LF", "true"],
    ["CRLF", `echo 'a text eol=crlf' > .gitattributes; ${commit("crlf")}; rm a; git checkout -q a`],
  ])("counts as pushed beside the owner's uncommitted edit of the same file, with %s", (_, lineEnds) => {
    const { taskThatDid } = project(`${SHOP}; ${lineEnds}; sed -i '1s/1/owner/' a`);
    const pushes = `sed -i '20s/20/task/' a; ${commit("task")}; ${PUSH}`;
    expect(taskThatDid(pushes).sealed.pushed).toBe(true);
    expect(taskThatDid(`${pushes}; sed -i '25s/25/loose/' a`).sealed.pushed).toBeUndefined();
  });
});

describe.skipIf(process.platform !== "linux")("work that was applied with markers", () => {
  test.each([
    ["both sides", "sed -i '/^[<=>]/d' a", " M a\n M b\nowner\ntask\n"],
    ["the owner's side", "git checkout -q a", " M b\nowner\n"],
  ])("is resolved to %s by a Worker that does as it is told, and then accepted", (_, resolve, result) => {
    const { sh, taskThatDid } = project(SHOP);
    const task = taskThatDid(`${edit(10, "task")}; ${edit(40, "forty", "b")}; ${commit("task")}`);
    sh(`${edit(10, "owner")}; ${commit("mine")}`);
    task.land("apply", { withMarkers: true });
    expect(task.land("accept").failed).toBe(3);
    const notes = task.sendBack(true).notes.join(" ");
    expect(notes).not.toMatch(/commit them again/i);
    expect(notes).toMatch(/Resolve the markers.*: a\..*Leave .* uncommitted/);
    sh(resolve, task.clone);
    expect(task.seal().reverted).toBeUndefined();
    expect(task.land("accept").failed).toBeUndefined();
    expect(sh(`${STATE}; grep '[a-z<=>]' a`)).toBe(`mine\nfirst\n${result}`);
  });
});
