import { join } from "node:path";
import { expect, test } from "vitest";
import { Reach, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { startProject } from "../support/project.ts";
import { canSandbox, startSandboxed } from "../support/sandboxed-machine.ts";
import { done, start } from "../support/scripts.ts";

const SHOP = "git init -q shop; cd shop; seq 30 > a.txt; git add -A; git commit -qm first";

test.skipIf(!canSandbox)("a task starts from an earlier one's changes, and accepting it settles both", async () => {
  const { run, sh } = await startProject(SHOP);
  const one = await run(
    { folder: "shop" },
    start("echo one >> a.txt; git commit -qam one; echo draft > new"),
    done("I added new."),
  );
  const two = await run({ after: ["work0"] }, start("cat new; echo final > new; git add new; git commit -qm two"));
  expect(two.news()[0]).toMatch(/> I added new\.[\s\S]*It has the commits and uncommitted changes of task_/);
  expect(two.news()[1]).toContain("draft");
  expect((await two.view()).changes.outcome).toContain('2 unpushed commits. They include those of "work0"');
  const state = async () => [sh("git log --format=%s; git status --short", "shop"), (await one.view()).changes.review];
  expect(await state()).toEqual(["first\n", "pending"]);

  expect((await two.cli("accept")).stdout).toContain('Those of "work0" are accepted with them.');
  expect(await state()).toEqual(["two\none\nfirst\n", "accepted"]);
  await two.cli("undo");
  expect(await state()).toEqual(["first\n", "pending"]);
  await one.cli("accept");
  await two.cli("accept");
  expect(await state()).toEqual(["two\none\nfirst\n", "accepted"]);
  expect(sh("cat new", "shop")).toBe("final\n");
});

test.runIf(canSandbox && process.env.THOROUGH)("an outsider's task inherits only from an outsider's", async () => {
  const { brain, machine, inside } = await startSandboxed({
    setUp: `git config --global user.name O; git config --global user.email o@example.invalid; ${SHOP}
      echo DECOY > a.txt; git stash -q; echo DECOY > draft`,
  });
  const shop = join(machine.workspace, "shop");
  const inFolder = (scope, work, job) =>
    brain.ended(brain.offer("folderWork", { work }, { scope, trust: Trust.OUTSIDER, reach: Reach.OWN_FOLDER, ...job }));
  const prepare = (scope, fields, job = {}) =>
    inFolder(
      scope,
      { case: "prepare", value: { wanted: 1, branch: "farhand/t", ...fields } },
      { folder: shop, ...job },
    );
  const seal = (scope) =>
    inFolder(
      scope,
      { case: "compare", value: { kind: 1, purpose: 1 } },
      { folder: join(machine.home, "folders", scope, "shop"), reach: Reach.OWN_FOLDER_ONLY },
    );
  async function run(scope, line) {
    const job = { scope, trust: Trust.OUTSIDER, reach: Reach.OWN_FOLDER_ONLY, clone: { name: "shop", original: shop } };
    return (await brain.ended(brain.offer("command", { line }, job))).text;
  }
  await inside("true");
  await prepare("a", { committedOnly: true });
  await run("a", "echo one >> a.txt; git commit -qam one; echo loose > new");
  await seal("a");
  expect((await prepare("b", { committedOnly: true, earlier: ["a"] })).text).toContain('"inherited":["a"]');
  const search = `(git cat-file --batch-all-objects --batch; grep -rs DECOY . '${machine.home}') | grep -ac DECOY`;
  expect(await run("b", `git log --format=%s; git status --short; git fsck --no-dangling; ${search}`)).toBe(
    "one\nfirst\n?? new\n0\n",
  );

  await prepare("mine", {}, { trust: Trust.OWNER });
  await seal("mine");
  expect((await prepare("c", { committedOnly: true, earlier: ["mine"] })).text).toContain("the owner's private files");
  expect((await prepare("d", { committedOnly: true, earlier: ["../mine"] })).reason).toContain("not valid");
});
