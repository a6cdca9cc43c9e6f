/** How a clone starts from earlier tasks' work, and how they are all accepted. `cooperation` has the same through the commands. */
import { rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { commit, edit, LOG, project, SHOP } from "../support/folder-program.ts";

const isThorough = Boolean(process.env.THOROUGH);
const ORDERS = ["bac", "c", "cab", "abc", "acb", "bca", "cba"].slice(0, isThorough ? undefined : 1);

describe.skipIf(process.platform !== "linux")("a task that starts from others", () => {
  test.each(ORDERS)("gives the same files and each commit once, accepted in the order %s", (order) => {
    const { sh, taskThatDid } = project(`${SHOP}; ${edit(30, "mine")}`);
    const a = taskThatDid(`${edit(1, "one")}; ${commit("a")}; ${edit("one", "uno")}; echo new > new; echo x > gone`);
    const b = taskThatDid(`${edit(40, "forty", "b")}; ${commit("b")}`);
    const c = taskThatDid(
      `${edit("forty", "vierzig", "b")}; git commit -qm c b; ${edit("uno", "eins")}; echo newer > new; rm gone`,
      a,
      b,
    );
    expect(sh(`${LOG}; git status --short`)).toBe("first\n M a\n");
    expect(c.diff(true)).toMatch(/Commits:\n {2}\w+ a\n {2}\w+ b\n {2}\w+ c\n\nFiles:\n {2}a .*\n {2}b .*\n {2}new /);
    expect(c.diff(true)).toMatch(/takes back what earlier tasks did.*\n {2}a\n {2}b\n {2}gone\n {2}new\n/);
    for (const name of order) {
      const task = { a, b, c }[name];
      expect(task.land("accept")).not.toHaveProperty("failed");
      rmSync(task.own, { recursive: true });
    }
    expect(
      sh(`${LOG} | sort; git status --short; sed -n '1p;30p' a; sed -n 10p b; cat new; git show HEAD:a | tail -1`),
    ).toBe("a\nb\nc\nfirst\n M a\n?? new\neins\nmine\nvierzig\nnewer\n30\n");
  });

  test("is told of a conflict between them, which stops an accept until it is resolved", () => {
    const { sh, taskThatDid } = project(SHOP);
    const [a, b] = ["a", "b"].map((name) => taskThatDid(`${edit(1, name)}; ${commit(name)}`));
    const c = taskThatDid("grep -q '^<<<<<<<' a", a, b);
    expect(c.prepared.notes.join()).toMatch(/didn't fit here.*resolve the markers in: a\./);
    expect(c.land("accept")).toMatchObject({ failed: 3 });
    sh(`(echo both; seq 2 30) > a; ${commit("both")}`, c.clone);
    c.seal();
    c.land("accept");
    expect(sh(`${LOG}; git status --short; head -2 a`)).toBe("both\na\nfirst\nboth\n2\n");
  });

  test.runIf(isThorough).each(["a", "b"])("that has resolved their conflict is accepted after %s", (first) => {
    const { sh, taskThatDid } = project(SHOP);
    const [a, b] = ["a", "b"].map((name) => taskThatDid(`${edit(1, name)}; ${commit(name)}`));
    const c = taskThatDid(`(echo both; seq 2 30) > a; ${commit("both")}`, a, b);
    for (const task of [{ a, b }[first], c]) expect(task.land("accept")).not.toHaveProperty("failed");
    expect(sh("git status --short; head -2 a")).toBe("both\n2\n");
  });

  test.runIf(isThorough)("is accepted after the owner has committed the earlier work, unless they changed it", () => {
    const { sh, taskThatDid } = project(SHOP);
    const a = taskThatDid("echo new > new");
    const b = taskThatDid(`echo newer > new; ${commit("b")}`, a);
    a.land("accept");
    sh(`${commit("mine")}; echo other > new; ${commit("other")}`);
    expect(b.land("accept")).toMatchObject({ failed: 3 });
    sh("git reset -q --hard HEAD~");
    b.land("accept");
    expect(sh(`${LOG}; git status --short; cat new`)).toBe("b\nmine\nfirst\nnewer\n");
  });

  test.runIf(isThorough)("keeps and brings the earlier work that the owner has tried out and then reset", () => {
    const { sh, taskThatDid } = project(SHOP);
    const a = taskThatDid(`${edit(1, "one")}; echo new > new`);
    const [b, c] = [1, 2].map(() => taskThatDid("echo newer > new", a));
    a.land("apply");
    sh("git checkout -q .");
    c.sendBack();
    expect(sh("head -1 a; cat new", c.clone)).toBe("one\nnewer\n");
    b.land("accept");
    expect(sh("head -1 a; cat new")).toBe("one\nnewer\n");
  });

  test.runIf(isThorough)("starts once the owner has accepted an earlier one that made a repository", () => {
    const { sh, newTask, taskThatDid } = project(SHOP);
    const a = taskThatDid(`git init -q tool; cd tool; echo new > new; ${commit("tool")}`);
    const b = newTask(a);
    expect(b.prepare().stdout).toContain("Accept that task first");
    a.land("accept");
    expect(b.prepare()).not.toHaveProperty("failed");
    expect(sh("cat tool/new", b.clone)).toBe("new\n");
  });

  test("gets nothing from another project, and nothing of an owner's clone if it is an outsider's", () => {
    const { sh, shop, newTask, taskThatDid } = project(`${SHOP}; echo private > draft; git clone -q . ../other`);
    const a = taskThatDid("echo new > new");
    expect(newTask(a).prepare({}, `${shop}/../other`)).not.toHaveProperty("inherited");
    expect(newTask(a).prepare({ committedOnly: true }).stdout).toContain("the owner's private files");
    expect(sh("git status --short")).toBe("?? draft\n");
  });

  test.runIf(isThorough)("keeps commits apart that have the same message and time", () => {
    const { sh, taskThatDid } = project(SHOP);
    const atNoon = "export GIT_AUTHOR_DATE=2030-01-01T12:00:00Z GIT_COMMITTER_DATE=2030-01-01T12:00:00Z";
    const [a, b] = [1, 20].map((line) => taskThatDid(`${atNoon}; ${edit(line, "x")}; ${commit("same")}`));
    taskThatDid("true", a, b).land("accept");
    expect(sh(`${LOG}; git status --short; grep -c x a`)).toBe("same\nsame\nfirst\n2\n");
  });

  test.runIf(isThorough).each(["ab", "ba"])(
    "and an earlier one that was sent back since both arrive, as %s",
    (order) => {
      const { sh, taskThatDid } = project(SHOP);
      const a = taskThatDid(`${edit(1, "one")}; ${commit("a")}; echo new > new`);
      const b = taskThatDid(`${edit("one", "uno")}; git commit -qam b; echo newer > new`, a);
      sh(`${edit(60, "sixty", "b")}; ${commit("mine")}`);
      a.sendBack();
      sh(`${edit(20, "twenty")}; git commit -qam again`, a.clone);
      a.seal();
      for (const name of order) expect({ a, b }[name].land("accept")).not.toHaveProperty("failed");
      expect(sh(`${LOG} | sort; git status --short; sed -n '1p;20p' a; cat new`)).toBe(
        "a\nagain\nb\nfirst\nmine\n?? new\nuno\ntwenty\nnewer\n",
      );
    },
  );

  test.runIf(isThorough)("is sent back without a conflict once the earlier one is accepted", () => {
    const { sh, taskThatDid } = project(SHOP);
    const a = taskThatDid(`${edit(1, "one")}; ${commit("a")}; echo new > new`);
    const b = taskThatDid(`${edit("one", "uno")}; git commit -qam b; echo newer > new`, a);
    sh(`${edit(60, "sixty", "b")}; ${commit("mine")}`);
    a.land("accept");
    expect(b.sendBack().notes.join()).not.toContain("conflict");
    b.seal();
    b.land("accept");
    expect(sh(`${LOG}; head -1 a; cat new`)).toBe("b\na\nmine\nfirst\nuno\nnewer\n");
  });

  test.runIf(isThorough).each([
    ["apply a", "accept d"],
    ["accept c", "accept b", "accept d"],
    ["apply d", "accept a", "accept d"],
    ["accept d", "undo d", "accept b", "accept d"],
  ])("by two ways from one task has its work once: %s, %s", (...verdicts) => {
    const { sh, taskThatDid } = project(SHOP);
    const a = taskThatDid(`${edit(1, "one")}; ${commit("a")}; seq 9 > new`);
    const b = taskThatDid(`${edit("one", "uno")}; git commit -qam b; ${edit(1, "b", "new")}`, a);
    const c = taskThatDid(`${edit(20, "c")}; git commit -qam c; ${edit(9, "c", "new")}`, a);
    const d = taskThatDid(edit("b", "d", "new"), b, c);
    for (const [verdict, name] of verdicts.map((words) => words.split(" ")))
      expect({ a, b, c, d }[name].land(verdict)).not.toHaveProperty("failed");
    expect(sh(`${LOG} | sort; git status --short; grep -h '[a-z<]' a new`)).toBe(
      "a\nb\nc\nfirst\n?? new\nuno\nc\nd\nc\n",
    );
  });

  test.runIf(isThorough)("has their submodule's commits, renames, modes and binary files", () => {
    const { sh, taskThatDid } = project(
      `git init -q ../lib; (cd ../lib; echo 1 > l; ${commit("lib")}); ${SHOP}; git -c protocol.file.allow=always submodule -q add ../lib; ${commit("sub")}`,
    );
    const a = taskThatDid(
      `(cd lib; echo 2 > l; ${commit("two")}); git mv b moved; ${commit("a")}; chmod +x a; printf '\\0\\1' > bin`,
    );
    const b = taskThatDid("test -x a; test ! -e b; grep -q 2 lib/l; printf '\\0\\2' > bin", a);
    for (const task of [a, b]) expect(task.land("accept")).not.toHaveProperty("failed");
    expect(sh(`git status --short; od -An -b bin; cd lib; ${LOG}`)).toBe(" M a\n?? bin\n 000 002\ntwo\nlib\n");
  });
});
