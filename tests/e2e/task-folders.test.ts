import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fillDiskFor } from "../support/full-disk.ts";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, gate, start } from "../support/scripts.ts";
import { DAY_MS, shiftedClock } from "../support/shifted-clock.ts";
import { calls } from "../support/test-world.ts";

const SHOP = `git init -q shop; cd shop; seq 30 > a.txt; echo b > b.txt; echo gone > gone.txt; echo node_modules > .gitignore
git add -A; git commit -qm first`;
const DIRTY = `${SHOP}; echo stashed > b.txt; git stash -q; echo staged > b.txt; git add b.txt; echo more >> b.txt
sed -i s/^1$/mine/ a.txt; rm gone.txt; echo new > 'nouveau café.txt'`;
/** All of the owner's repository that a task must leave alone, and their files. */
const GIT_STATE = "git ls-files --stage; git stash list; git rev-parse HEAD; cat .git/HEAD .git/config";
const FILES = "find . -name .git -prune -o ! -type d -print0 | sort -z | xargs -0 sha256sum";
const held = (wait, reply) => () => wait.opened.then(() => reply);

describe.skipIf(!canSandbox)("a task in a repository", () => {
  test("works in a clone that starts from the owner's changes, which apply and undo leave as they were", async () => {
    const { run, sh, world } = await startProject(`${DIRTY}
      echo DECOY > .env; git add -f .env; git commit -qm env .env; echo DECOY2 >> .env
      git remote add origin https://example.invalid/shop.git; mkdir -p node_modules/x; echo dep > node_modules/x/i.js`);
    const before = sh(`${GIT_STATE}; ${FILES}`, "shop");
    const task = await run(
      { folder: "shop" },
      start(
        "git status --short; git remote get-url origin; git branch --show-current; cat node_modules/x/i.js .env; git cat-file -t HEAD:.gitignore; git count-objects -v | grep in-pack",
      ),
      ({ transcript }) => start(`pwd; touch '${/Your folder: (.*?), in/.exec(transcript)[1]}/../beside'; ls ..`),
      calls(
        ["edit", { path: "a.txt", old: "30", new: "thirty" }],
        [
          "start",
          { command: "printf '\\0\\1' > blob; rm b.txt; echo 'nouveau*' >> .gitignore; echo x > node_modules/x/i.js" },
        ],
      ),
    );
    expect(task.news()[1]).toMatch(
      / M a.txt\n M b.txt\n D gone.txt\n\?\? "nouveau.*\nhttps:\/\/example.invalid\/shop.git\nfarhand\/\w+\ndep\n.*No such file.*\nblob\nin-pack: 0$/,
    );
    expect(task.news()[2]).toMatch(/outside the task's own folder.*\n.*\/work\/shop\n.*Read-only file system\nshop$/);
    expect(sh(`${GIT_STATE}; ${FILES}`, "shop")).toBe(before);
    expect((await world.replies()).at(-1)).toContain("has changes in its own clone: 4 files +2 -3");
    expect((await world.farhand("tasks")).stdout).toContain("done, to review");
    const diff = (await task.cli("diff")).stdout;
    expect(diff).toContain("-30\n+thirty\n");
    expect(diff).not.toMatch(/\+mine|nouveau c|DECOY|literal/);

    const gitState = sh(GIT_STATE, "shop");
    expect(await task.cli("apply")).toMatchObject({ code: 0 });
    expect(sh("head -1 a.txt; tail -1 a.txt; cat blob nouveau* node_modules/x/i.js; ls b.txt || true", "shop")).toBe(
      "mine\nthirty\n\0\x01new\ndep\n",
    );
    expect(sh(GIT_STATE, "shop")).toBe(gitState);
    expect((await world.farhand("tasks", "--review")).stdout).toContain("Nothing awaits");
    expect(await task.cli("undo")).toMatchObject({ code: 0 });
    expect(sh(`${GIT_STATE}; ${FILES}`, "shop")).toBe(before);
    expect((await task.view()).changes).toMatchObject({ review: "pending", applied: false });
  });

  test("two commit side by side, and a conflict or a failed write changes nothing", async () => {
    const { begin, run, sh } = await startProject(DIRTY);
    const change = (word) =>
      start(`echo ${word} > ${word}; sed -i s/^20$/${word}/ a.txt; git add ${word}; git commit -qm ${word}`);
    const tasks = [await begin({ folder: "shop" }, change("one")), await begin({ folder: "shop" }, change("two"))];
    const [one, two] = await Promise.all(tasks.map((task) => task.ended()));
    expect(sh("git branch", "shop")).toBe("* main\n");

    expect((await one.cli("accept")).stdout).toContain("1 commit on main");
    expect(sh("git log --format=%an:%s; git branch", "shop")).toBe("Owner:one\nOwner:first\n* main\n");
    const before = sh(`git branch; ${FILES}`, "shop");
    expect(await two.cli("apply")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/conflict with your own changes: a.txt.\nNothing was changed/),
    });

    const three = await run({ folder: "shop" }, start("echo three >> a.txt; mkdir z; echo z > z/z"));
    sh("mkdir -m 555 z", "shop");
    expect(await three.cli("apply")).toMatchObject({ code: 1, stderr: expect.stringContaining("Nothing was changed") });
    expect(sh(`git branch; ${FILES}`, "shop")).toBe(before);
    expect((await two.view()).changes.review).toBe("pending");
  });

  test("works when that is detached, empty, shallow, mid-merge, a worktree, or has submodules", async () => {
    const { run, sh } = await startProject(`${SHOP}; cd ..
      git clone -q shop detached; git -C detached checkout -q --detach
      git init -q 'no commits'; seq 3 > 'no commits/a.txt'
      git -C shop commit -q --allow-empty -m second; git clone -q --depth 1 "file://$PWD/shop" shallow
      git -C shop worktree add -q ../linked
      git clone -q shop merging; cd merging; git checkout -qb other; echo x > b.txt; git commit -qam x; git checkout -q main
      echo y > b.txt; git commit -qam y; git merge other || true; cd ..
      git init -q outer; cd outer; git -c protocol.file.allow=always submodule -q add ../shop lib/shop; git commit -qm sub
      echo mine >> lib/shop/a.txt`);
    const places = { detached: ".", "no commits": ".", shallow: ".", linked: ".", merging: ".", outer: "lib/shop" };
    for (const [folder, inner] of Object.entries(places).slice(process.env.THOROUGH ? 0 : -3)) {
      const [before, text] = [sh(FILES, folder), sh("cat a.txt", join(folder, inner))];
      const task = await run(
        { folder },
        start(`${FILES}; git fsck --no-dangling 2>&1 | grep -v notice; echo task >> ${inner}/a.txt`),
      );
      expect(task.news()[1]).toContain(`code 0]\n${before.trimEnd()}`);
      expect({ folder, ...(await task.cli("apply")) }).toMatchObject({ folder, code: 0 });
      expect(sh("cat a.txt", join(folder, inner))).toBe(`${text}task\n`);
    }
  });

  test("in place, it has the checkout to itself, and undo spares what the owner had or did since", async () => {
    const { begin, sh, world } = await startProject(`${DIRTY}; mkdir node_modules; echo dep > node_modules/i.js`);
    const wait = gate();
    const before = sh(`${GIT_STATE}; cat a.txt b.txt nouveau* node_modules/*`, "shop");
    const inPlace = { folder: "shop", place: "in_place" };
    const first = await begin(
      inPlace,
      start("echo lost > a.txt; rm nouveau* .gitignore; echo x > made"),
      held(wait, done()),
    );
    await until(() => first.news().length === 2);
    const second = await begin(inPlace, start("echo second > second"));
    await until(async () => (await world.replies()).some((text) => text.includes('"work1" waits for "work0"')));
    expect(second.news()).toEqual([]);
    expect((await first.cli("diff")).stdout).toContain("+lost");
    wait.open();
    await Promise.all([first.ended(), second.ended()]);

    expect((await second.view()).changes.summary).toBe("1 file +1 -0");
    expect(await first.cli("undo")).toMatchObject({ code: 0 });
    expect(sh(`${GIT_STATE}; cat a.txt b.txt nouveau* node_modules/*`, "shop")).toBe(before);
    expect(sh("cat second; ls made || true", "shop")).toBe("second\n");
  });

  test.runIf(process.env.THOROUGH)(
    "stays listed until the owner's word in chat, goes on when sent back, and is cleared away only when nothing is lost",
    async () => {
      const { run, sh, world, tell, laptop } = await startProject(SHOP);
      const folders = () => readdirSync(join(laptop.home, "folders"));
      const task = await run({ folder: "shop" }, start("echo one > new"), done(), start("echo two >> new"));
      const { id } = await task.view();
      await run({ folder: "shop" }, start("ls"));
      const sideBranch = await run(
        { folder: "shop" },
        start("git checkout -qb side; echo s > s; git add s; git commit -qm s; git checkout -q -"),
      );
      await expect.poll(() => folders().sort()).toEqual([id, (await sideBranch.view()).id].sort());

      await world.outcome(await tell("steer", { task: id, text: "Add two." }));
      expect(task.news()[2]).toContain("Add two.");
      expect(await task.view()).toMatchObject({
        state: "done",
        changes: { summary: "1 file +2 -0", review: "pending" },
      });
      await world.outcome(await tell("review", { task: id, verdict: "accept" }));
      expect(sh("cat new", "shop")).toBe("one\ntwo\n");
      await sideBranch.cli("discard");

      await world.killBrain();
      await world.startBrain(shiftedClock(8 * DAY_MS));
      await expect.poll(folders).toEqual([]);
      expect((await task.cli("undo")).stderr).toContain("its folder is gone");
    },
  );

  test("files keep their bytes and modes through apply and undo, whatever git would make of them", async () => {
    const { run, sh } = await startProject(`${SHOP}; git config filter.strip.clean 'sed /^OUT/d'
      printf '* text=auto\\n*.nb filter=strip\\n' > .gitattributes; printf '1\\n2\\nOUT\\n' > x.nb; printf '1\\r\\n2\\r\\n' > dos
      echo shared > local; mkdir logs; echo '*.log' >> .gitignore; touch logs/a.log; git add -A; git commit -qm more
      chmod 600 dos; git update-index --skip-worktree local; echo mine > local; printf 'new\\r\\n' > draft`);
    const state = () => sh(`${FILES}; stat -c %a dos`, "shop");
    const before = state();
    const change = start("sed -i s/2/two/ x.nb dos; echo task >> local; echo new > logs/new.py");
    const cloned = await run({ folder: "shop" }, start("mkdir -p logs"), change);
    expect(await cloned.cli("apply")).toMatchObject({ code: 0 });
    expect(sh("cat x.nb dos local; stat -c %a dos", "shop")).toBe("1\ntwo\nOUT\n1\r\ntwo\r\nmine\ntask\n600\n");
    await cloned.cli("undo");
    expect(state()).toBe(before);

    const inPlace = await run({ folder: "shop", place: "in_place" }, change, start("rm draft"));
    await inPlace.cli("undo");
    expect(state()).toBe(before);
    expect((await inPlace.cli("steer", "Again.")).stderr).toContain("Apply or discard them first");
  });

  test("the owner is warned of work of theirs that it took out, and it can leave nothing beside its clone", async () => {
    const { run, sh, world } = await startProject(DIRTY);
    const before = sh(FILES, "shop");
    const tidy = await run({ folder: "shop" }, start("git reset -q --hard; git clean -qfd"));
    expect((await world.replies()).at(-1)).toMatch(/own clone: 4 files.*your own uncommitted changes to a.txt, b.txt/);
    expect(await tidy.cli("accept")).toMatchObject({ code: 1, stderr: expect.stringContaining("If you mean it") });
    expect(sh(FILES, "shop")).toBe(before);

    const aside = await run({ folder: "shop" }, start("git worktree add -q ../other -b other"));
    expect(aside.news()[1]).toContain("Read-only file system");
  });

  test.runIf(existsSync("/dev/full"))("its changes are listed again if a full disk loses the list", async () => {
    const { begin, laptop, sh, world } = await startProject(SHOP);
    const task = await begin({ folder: "shop" }, start("echo new > new"), () => {
      laptop.relay.freeze();
      return done();
    });
    const isListing = ({ summary }) => summary === "Find the task's changes";
    const { id } = await until(async () => (await world.get("/v1/jobs")).items.find(isListing));
    fillDiskFor(laptop, id);
    laptop.relay.restore();
    await task.ended();
    expect((await world.get("/v1/jobs")).items.filter(isListing)).toMatchObject([
      { exitCode: 0 },
      { id, reason: expect.stringContaining("ENOSPC") },
    ]);
    expect(await task.cli("apply")).toMatchObject({ code: 0 });
    expect(sh("cat new", "shop")).toBe("new\n");
  });

  test.runIf(existsSync("/dev/full"))("its folder is prepared again if a full disk loses the word on it", async () => {
    const { begin, laptop, world } = await startProject(SHOP);
    laptop.relay.freeze();
    const task = await begin({ folder: "shop" }, start("git log --format=%s"));
    const { id } = await until(async () => (await world.get("/v1/jobs")).items[0]);
    fillDiskFor(laptop, id);
    laptop.relay.restore();
    await task.ended();
    expect((await world.get(`/v1/jobs/${id}`)).reason).toContain("ENOSPC");
    expect(task.news()[1]).toMatch(/code 0]\nfirst$/);
  });

  test("its commits arrive though the owner has dropped their start, and a repository that it breaks holds nothing up", async () => {
    const { run, sh } = await startProject(`${SHOP}; git clone -q . lib; git add lib 2>&1; git commit -qm lib`);
    const task = await run({ folder: "shop" }, start("echo new > new; git add new; git commit -qm new"));
    sh("git commit -q --amend -m other; git reflog expire --expire=now --all; git gc -q --prune=now", "shop");
    expect((await task.cli("accept")).stdout).toContain("1 commit on main");
    expect(sh("git log --format=%s; git fsck --no-dangling", "shop")).toBe("new\nother\nfirst\n");
    expect(await task.cli("undo")).toMatchObject({ code: 0 });

    const breaking = await run({ folder: "shop", place: "in_place" }, start("rm -rf lib b.txt"));
    expect(await breaking.cli("undo")).toMatchObject({ code: 0 });
    expect(sh("cat b.txt", "shop")).toBe("b\n");
  });

  test("is told the project's rules once, and its skills by name", async () => {
    const { run } = await startProject(`${SHOP}; echo 'Use tabs.' > AGENTS.md; ln -s AGENTS.md CLAUDE.md
      mkdir -p api .claude/skills/ship .agents; ln -s ../.claude/skills .agents/skills
      echo 'See CLAUDE.md' > api/AGENTS.md; printf 'Écris des tests.\\r\\n' | iconv -f utf8 -t utf16 > api/CLAUDE.md
      printf -- '---\\nname: ship\\ndescription: >\\n  Release\\n  the shop.\\n---\\nSecret steps.\\n' > .claude/skills/ship/SKILL.md`);
    const task = await run({ folder: "shop/api" }, ({ news }) =>
      calls(["read", { path: /\((.*SKILL.md)\)/.exec(news)[1] }], ["start", { command: "pwd" }]),
    );
    const [first, ...rest] = task.news();
    expect(first.match(/Use tabs|Écris des tests|See CLAUDE|ship: Release the shop|Secret steps/g)).toEqual([
      "Use tabs",
      "Écris des tests",
      "ship: Release the shop",
    ]);
    expect(rest.join("\n")).toMatch(/Secret steps[\s\S]*work\/shop\/api/);
  });
});

test.skipIf(!canSandbox)(
  "outside a repository a task works in place, in a scratch folder, or in a clone that it picks",
  async () => {
    const { run, sh, laptop } = await startProject(SHOP);
    const checkout = (folder) => calls(["use", { tool: "checkout", args: { folder } }]);
    const picking = await run({}, start("ls"), checkout("absent"), checkout("shop"), start("touch new"));
    expect(picking.news()[0]).toContain("for a clone of your own: shop.");
    expect(picking.news()[2]).toMatch(/absent[\s\S]*Your folder is still/);
    expect(sh("git -C shop status --short")).toBe("");
    expect((await picking.view()).changes.summary).toBe("1 file +0 -0");

    const scratch = await run({ place: "scratch" }, start(`touch notes '${laptop.workspace}/stray'`));
    expect((await scratch.cli("diff")).stdout).toBe("./notes\n");
    expect(existsSync(join(laptop.workspace, "stray"))).toBe(false);

    const lost = await run({ folder: "nowhere" });
    expect(await lost.view()).toMatchObject({ state: "failed", note: expect.stringContaining('no folder "nowhere"') });
    expect(lost.news()).toEqual([]);
  },
);
