import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commit, project, SHOP } from "../../support/folder-program.ts";

const UNFINISHED = "echo x >> a; rm b; echo plan > draft; echo KEY=1 > .env; echo built > out";

test("a clone's bearings name the owner's unfinished work and no hidden file, and an outsider's only what is committed", () => {
  const { newTask } = project(`${SHOP}; git checkout -qb topic; ${UNFINISHED}`);
  expect(newTask().prepare().bearings).toMatchObject({
    entries: { items: [".gitignore", "a", "draft", "out"] },
    git: {
      ...{ branch: "farhand/t", ownersBranch: "topic", commits: [expect.stringMatching(/^\w{7} first$/)] },
      ownersChanges: { items: ["M a", "D b", "?? draft"], count: 3 },
    },
  });
  const outsiders = newTask().prepare({ committedOnly: true });
  expect(outsiders.bearings.entries.items).toEqual([".gitignore", "a", "b"]);
  expect(outsiders.bearings.git.commits).toHaveLength(1);
  expect(JSON.stringify(outsiders)).not.toMatch(/draft|\.env|topic|"out"|"M a"/);
});

test("in place, paths start where jobs do, and every list is bounded", () => {
  const many = "mkdir -p sub/src; for n in $(seq 300); do echo > sub/$n; done";
  const { newTask, shop } = project(
    `${SHOP}; ${many}; ${commit("$(seq -s _ 900)")}; ${UNFINISHED}; seq 2 | tee -a sub/[0-9]*`,
  );
  const { bearings } = newTask().prepare({ wanted: "FOLDER_KIND_IN_PLACE" }, join(shop, "sub"));
  expect(bearings.git.changes).toMatchObject({ count: 303, items: expect.arrayContaining(["M ../a", "M 1"]) });
  expect(bearings.entries).toMatchObject({ count: 301, items: expect.arrayContaining(["src/"]) });
  expect(bearings.topEntries.items).toEqual([".gitignore", "a", "draft", "out", "sub/"]);
  expect(JSON.stringify(bearings).length).toBeLessThan(1500);
});

test("a task starts in place on a branch whose name isn't UTF-8", () => {
  const { newTask } = project(`${SHOP}; git checkout -qb $'caf\\xe9'`);
  expect(newTask().prepare({ wanted: "FOLDER_KIND_IN_PLACE" }).bearings.git.branch).toBe("caf\ufffd");
});

test("a task that is sent back can tell its own changes from the owner's", () => {
  const { taskThatDid, sh } = project(`${SHOP}; echo x >> a`);
  const task = taskThatDid("echo c > c; git add c; git commit -qm mine; echo y >> b");
  sh("echo new > draft");
  const { git } = task.sendBack().bearings;
  expect(git.commits[0]).toMatch(/ mine$/);
  expect([git.ownersChanges.items, git.changes.items]).toEqual([["M a", "?? draft"], ["M b"]]);
});

test("commit subjects are left out when the original, and so what it hides, is out of sight", () => {
  const { taskThatDid, sh, root } = project(SHOP);
  const task = taskThatDid("echo y >> b");
  sh(`cp -r .git/objects ${task.clone}/.git; mv .git ${root}/moved`);
  const { git } = task.prepare({}, task.clone).bearings;
  expect([git.branch, git.changes.items, git.commits]).toEqual(["farhand/t", ["M b"], undefined]);
});

test("describing a clone runs no program that its task has named, and keeps the task's settings", () => {
  const { newTask, sh, root } = project(SHOP);
  const task = newTask();
  task.prepare();
  const filter = `git config filter.x=y.clean 'touch ${root}/ran; cat'; echo 'a filter=x=y' > .git/info/attributes`;
  sh(`${filter}; sed -i s/1/2/ a`, task.clone);
  expect(task.prepare({}, task.clone).bearings.git.branch).toBe("farhand/t");
  expect(existsSync(join(root, "ran"))).toBe(false);
  expect(sh("git config filter.x=y.clean", task.clone)).toContain("touch");
});

test("a filter with = in its name is turned off like any other, so its task can be sent back", () => {
  const filter =
    "git config filter.x=y.clean 'tr 1 2'; git config filter.x=y.smudge cat; echo 'c filter=x=y' > .gitattributes";
  const { taskThatDid, sh } = project(`${SHOP}; ${filter}; echo 2 > c; ${commit("second")}; echo x >> a`);
  const task = taskThatDid("echo 3 > c; echo y >> b; git commit -qm mine b");
  expect(task.sealed.failed).toBeUndefined();
  sh("echo new > draft");
  expect(task.sendBack().bearings.git.changes.items).toEqual(["M c"]);
});

test("an outsider's clone that leads to the owner's repository is not described", () => {
  const { newTask, sh, shop } = project(`${SHOP}; ${UNFINISHED}`);
  const task = newTask();
  task.prepare({ committedOnly: true });
  sh(`rm -rf .git; echo 'gitdir: ${shop}/.git' > .git`, task.clone);
  const again = task.prepare({ committedOnly: true, checkout: shop, round: 1 }, task.clone);
  expect(again).toMatchObject({ kind: "FOLDER_KIND_CLONE" });
  expect(again.bearings).toBeUndefined();
});

test("a new or deleted folder of the owner's is named once, and its files are never taken for the task's", () => {
  const tracked = `mkdir old src; echo > old/a; echo > old/b; echo > src/a; ${commit("second")}`;
  const unfinished = "rm -r old; echo x > src/a; echo > src/new; mkdir -p env/lib; touch env/lib/a env/b env.txt";
  const task = project(`${SHOP}; ${tracked}; ${unfinished}`).taskThatDid(
    "echo > env/mine; git add env/mine; git commit -qm mine",
  );
  const { git } = task.sendBack().bearings;
  expect(git.ownersChanges.items).toEqual(["D old/", "M src/a", "?? env.txt", "?? env/", "?? src/new"]);
  expect(git.changes.items ?? []).toEqual([]);
});

test("a folder that ignores itself is treated as one, unless git tracks something in it", () => {
  const folders = "for f in .venv cache logs; do mkdir $f; echo '*' > $f/.gitignore; echo > $f/a; done";
  const { newTask } = project(`${SHOP}; ${folders}; touch .venv/pyvenv.cfg; git add -f logs/a; git commit -qm logs`);
  const task = newTask();
  const { ignored, notes } = task.prepare();
  expect(ignored).toEqual(["cache", "logs/.gitignore"]);
  expect(existsSync(join(task.clone, "cache/a"))).toBe(true);
  // At another path, it would import the owner's sources and not the task's.
  expect(notes.join()).toMatch(/Python environment works only at its own path.*\.venv/);
});
