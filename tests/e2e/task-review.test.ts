import { describe, expect, test } from "vitest";
import { startProject } from "../support/project.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, start } from "../support/scripts.ts";

const SHOP =
  "git init -q shop; cd shop; seq 30 > a.txt; echo '# Log' > CHANGELOG; echo out > .gitignore; git add -A; git commit -qm first";
const LOG = "git log --format=%s";
const endsAgain = (task, requests) =>
  expect.poll(async () => task.news().length === requests && (await task.view()).changes?.review).toBeTruthy();

describe.skipIf(!canSandbox)("a task's work", () => {
  test("that conflicts with another's is resolved by its Worker, and then lands", async () => {
    const { run, sh } = await startProject(SHOP);
    const adds = (word) => start(`echo ${word} >> CHANGELOG; git commit -qam ${word}`);
    const one = await run({ folder: "shop" }, adds("one"));
    const two = await run(
      { folder: "shop" },
      adds("two"),
      done(),
      start("sed -i '/^[<=>]/d' CHANGELOG; git commit -qam two"),
    );
    await one.cli("accept");
    const refused = await two.cli("accept");
    expect(refused).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/CHANGELOG[\s\S]*task resolve.*--markers/),
    });
    expect((await two.view()).changes.conflicts).toBe(true);

    expect(await two.cli("resolve")).toMatchObject({ code: 0 });
    await endsAgain(two, 4);
    expect((await two.view()).changes.conflicts).toBe(false);
    expect(two.news()[2]).toMatch(/Resolve the markers.*: CHANGELOG/);
    expect(await two.cli("accept")).toMatchObject({ code: 0, stdout: expect.stringContaining("1 commit on main") });
    expect(sh(`${LOG}; cat CHANGELOG; git status --short; git branch`, "shop")).toBe(
      "two\none\nfirst\n# Log\none\ntwo\n* main\n",
    );
  });

  test.runIf(process.env.THOROUGH)(
    "that was applied with markers is resolved by its Worker, and then lands",
    async () => {
      const { run, sh } = await startProject(SHOP);
      const task = await run(
        { folder: "shop" },
        start("echo task >> CHANGELOG; git commit -qam task"),
        done(),
        start("sed -i '/^[<=>]/d' CHANGELOG"),
      );
      sh("echo owner >> CHANGELOG; git commit -qam mine", "shop");
      await task.cli("apply", "--markers");
      expect((await task.cli("accept")).stderr).toContain("task resolve");
      expect(await task.cli("resolve")).toMatchObject({ code: 0 });
      await endsAgain(task, 4);
      expect(task.news()[2]).toContain("Leave it uncommitted");
      expect(task.news()[2]).not.toMatch(/commit (them )?again/i);
      expect(await task.cli("accept")).toMatchObject({ code: 0 });
      expect(sh(`${LOG}; cat CHANGELOG`, "shop")).toBe("mine\nfirst\n# Log\nowner\ntask\n");
    },
  );

  test("that is sent back goes on from the owner's present code, and each accept can still be undone", async () => {
    const { run, sh } = await startProject(SHOP);
    const task = await run(
      { folder: "shop" },
      start("echo one > one; git add one; git commit -qm one"),
      done(),
      start(`${LOG}; cat draft; echo two > two`),
      done(),
      start("ls"),
    );
    await task.cli("accept");
    sh("echo later > later; git add later; git commit -qm later; echo draft > draft", "shop");
    await task.cli("steer", "More.");
    await endsAgain(task, 4);
    expect(task.news()[3]).toMatch(/]\nlater\none\nfirst\ndraft$/);
    expect((await task.view()).changes).toMatchObject({ summary: "1 file +1 -0", undoable: true });
    await task.cli("accept");
    await task.cli("steer", "Only look.");
    await endsAgain(task, 6);

    expect(await task.cli("undo")).toMatchObject({ code: 0 });
    await expect
      .poll(async () => (await task.view()).changes)
      .toMatchObject({ summary: "1 file +1 -0", review: "pending" });
    expect((await task.cli("undo")).stderr).toContain("git revert");
    sh("git reset -q HEAD~", "shop");
    expect(await task.cli("undo")).toMatchObject({ code: 0 });
    expect(sh(`${LOG}; git status --short`, "shop")).toBe("first\n?? draft\n?? later\n");
  });

  test("that is only an ignored file is kept, offered and brought home", async () => {
    const { run, sh } = await startProject(`${SHOP}; mkdir out; echo mine > out/old; (cd out; seq 5100 | xargs touch)`);
    const task = await run({ folder: "shop" }, start("echo report | tee out/report.html > out/old"));
    expect((await task.view()).changes).toMatchObject({ summary: "0 files +0 -0, 2 ignored files", review: "pending" });
    expect((await task.cli("diff", "--stat")).stdout).toBe(
      "Ignored files that it made:\n  out/old\n  out/report.html\n\n",
    );
    const [, kept] = /stay in (.*) for a week: out\/old\./.exec((await task.cli("accept")).stdout);
    expect(sh(`cat out/report.html out/old '${kept}/out/old'`, "shop")).toBe("report\nmine\nreport\n");
  });
});
