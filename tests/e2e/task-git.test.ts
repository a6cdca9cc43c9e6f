/** Git as people use it, in a task's clone. */
import { describe, expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { has, sampled } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, gate, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";

const SHOP = "git init -q shop; cd shop; echo a > a.txt";
const COMMIT = "git add -A; git commit -qm first";
const VAULT = "mkdir vault; echo 'vault/** filter=seal' > .gitattributes; echo PLAIN > vault/one";
/** Every object of the repository, as it is stored. */
const ALL_OBJECTS = "git cat-file --batch-all-objects --batch";

describe.skipIf(!canSandbox)("in a task's clone", () => {
  test.skipIf(!has("git-crypt")).each([
    [
      "the repository's settings",
      `git config filter.seal.clean base64; git config filter.seal.smudge 'base64 -d'; ${VAULT}`,
    ],
    [
      "the owner's global settings",
      `git config --global filter.seal.clean base64; git config --global filter.seal.smudge 'base64 -d'; ${VAULT}`,
    ],
    ["git-crypt", `git-crypt init; ${VAULT}; sed -i s/seal/git-crypt/ .gitattributes`],
  ])("a filter from %s keeps plain text out of every commit", async (_, setUp) => {
    const { run, sh } = await startProject(`${SHOP}; ${setUp}; ${COMMIT}`);
    const task = await run(
      { folder: "shop" },
      start(
        "git status --short; cat vault/one; echo PLAIN2 | tee vault/two >> vault/one; git add -A; git commit -qam more",
      ),
    );
    expect(task.news()[0]).not.toContain("uncommitted");
    expect(task.news()[1]).toMatch(/code 0]\nPLAIN\s*$/);
    expect((await task.cli("accept")).stdout).toContain("1 commit on main");
    expect(sh("cat vault/*", "shop")).toBe("PLAIN\nPLAIN2\nPLAIN2\n");
    expect(sh("git cat-file --filters HEAD:vault/two", "shop")).toBe("PLAIN2\n");
    expect(sh(ALL_OBJECTS, "shop")).not.toContain("PLAIN");
  });

  test("a filter that can't run there refuses the commit, and the Worker is told", async () => {
    const { run } = await startProject(`${SHOP}; printf '#!/bin/sh\\nbase64 $1' > ~/seal; chmod +x ~/seal
      git config filter.seal.clean ~/seal; git config filter.seal.smudge "$HOME/seal -d"; ${VAULT}; ${COMMIT}`);
    const task = await run(
      { folder: "shop" },
      start(
        "touch vault/one; echo b >> a.txt; git commit -qam fine; cat vault/one; echo PLAIN > vault/two; git add -A",
      ),
    );
    expect(task.news()[0]).toMatch(/filter seal isn't available.*sandbox profile/);
    expect(task.news()[1]).toMatch(/code 128]\nUExBSU4K\nvault\/two needs a git filter/);
    expect((await task.view()).changes.summary).toContain("1 unpushed commit");
  });

  test("the owner's hooks bind the task, wherever they are configured", async () => {
    const hook = (path) =>
      `mkdir -p "$(dirname ${path})"; printf '#!/bin/sh\\n! git diff --cached | grep -q TABOO\\n' > ${path}; chmod +x ${path}`;
    const places = {
      usual: hook(".git/hooks/pre-commit"),
      linked: `${hook("scripts/check")}; ln -s ../../scripts/check .git/hooks/pre-commit`,
      dotfiles: `${hook("~/dotfiles/pre-commit")}; ln -s ~/dotfiles/pre-commit .git/hooks`,
      husky: `${hook(".husky/_/pre-commit")}; echo '*' > .husky/_/.gitignore; git config core.hooksPath .husky/_`,
      outside: `${hook("~/team/pre-commit")}; git config core.hooksPath ~/team`,
      named: `${hook("~/dotfiles/scan.sh")}; mkdir ~/links; ln -s ~/dotfiles/scan.sh ~/links/pre-commit; git config core.hooksPath ~/links`,
      beside: `${hook("../shared-hooks/pre-commit")}; git config core.hooksPath ../shared-hooks`,
      global: `${hook("~/.githooks/pre-commit")}; git config --global core.hooksPath '~/.githooks'`,
    };
    const { run, sh } = await startProject();
    const commit = (word) => `echo ${word} >> a.txt; git commit -qam ${word}`;
    for (const folder of sampled(["dotfiles", "husky", "beside", "global"], Object.keys(places))) {
      sh(`git init -q ${folder}; cd ${folder}; echo a > a.txt; ${places[folder]}; ${COMMIT} --no-verify`);
      const task = await run({ folder }, start(`${commit("fine")}; ${commit("TABOO")}; git log --format=%s`));
      expect([folder, task.news()[1]]).toEqual([folder, expect.stringMatching(/code 0]\nfine\nfirst$/)]);
    }
  });

  test.skipIf(!has("git-lfs"))("files of Git LFS have their content, and are committed as pointers", async () => {
    const { run, sh } = await startProject(`${SHOP}; git lfs install; git lfs track '*.bin'; echo old > x.bin; ${COMMIT}
      echo content > x.bin; git commit -qam second; touch -d tomorrow x.bin`);
    const task = await run(
      { folder: "shop" },
      start(
        "git status --short; cat x.bin; git checkout -q HEAD~ x.bin; cat x.bin; echo new > x.bin; git commit -qam new; git show :x.bin",
      ),
    );
    expect(task.news()[0]).not.toContain("uncommitted");
    expect(task.news()[1]).toMatch(/code 0]\ncontent\nold\nversion https/);
    await task.cli("accept");
    expect(sh("cat x.bin; git cat-file --filters HEAD:x.bin", "shop")).toBe("new\nnew\n");
  });

  test("neither a tracked hidden file nor the owner's private edit comes out through git", async () => {
    const { run } = await startProject(`${SHOP}; echo shared > conf; echo DECOY1 > .env.production; ${COMMIT}
      echo DECOY2 > .env.production; git commit -qam second; git update-index --skip-worktree conf; echo PRIVATE > conf
      mkdir tools; printf '#!/bin/sh\\ntr a-z A-Z' > tools/up; chmod +x tools/up; echo tools >> .git/info/exclude
      git config filter.up.clean tools/up; echo 'draft filter=up' >> .git/info/attributes; echo draft > draft`);
    const task = await run(
      { folder: "shop" },
      start(
        "cat draft; echo b >> a.txt; git commit -qm b a.txt conf; git commit -qm b .; git show :conf; git reset -q --hard HEAD~2; git log -p; cat .env.*",
      ),
    );
    expect(task.news()[1]).toMatch(/]\ndraft\n[\s\S]*shared\n[\s\S]*This file is hidden/);
    expect(task.news()[1]).not.toMatch(/DECOY|PRIVATE/);
  });

  test("a sparse and partial checkout stays so, and what is outside it is never a change", async () => {
    const { run, sh } =
      await startProject(`git init -q ~/server; cd ~/server; mkdir web api docs; echo w > web/w; echo a > api/a; echo d > docs/d
      ${COMMIT}; git config uploadpack.allowFilter true; cd - > /dev/null
      git clone -q --filter=blob:none --sparse "file://$HOME/server" shop; git -C shop sparse-checkout set web docs`);
    const task = await run(
      { folder: "shop" },
      start("ls; git status --short; git sparse-checkout set web; echo more >> web/w; git commit -qam more; ls"),
    );
    expect(task.news()[0]).toMatch(/is sparse[\s\S]*is partial/);
    expect(task.news()[1]).toMatch(/code 0]\ndocs\nweb\nweb$/);
    expect((await task.view()).changes.summary).toBe("1 file +1 -0, 1 unpushed commit");
    expect((await task.cli("accept")).stdout).toContain("1 commit on main");
    expect(sh("cat web/w docs/d", "shop")).toBe("w\nmore\nd\n");
  });

  test("settings, remotes and submodules can be changed, and credentials aren't there", async () => {
    const { run } = await startProject(`git init -q lib; cd lib; echo l > l; ${COMMIT}; cd ..; ${SHOP}
      for name in ready unready; do git -c protocol.file.allow=always submodule -q add ../lib $name; done; ${COMMIT}
      git submodule -q deinit unready; git remote add hub https://me:DECOY@example.invalid/shop.git?token=DECOY
      git config http.extraHeader 'Authorization: DECOY'; git config url.https://DECOY@example.invalid/.insteadOf gh:`);
    const task = await run(
      { folder: "shop" },
      start(`set -e; git -c protocol.file.allow=always submodule -q update --init; cat ready/l unready/l
        git config my.setting yes; git remote add mine https://example.invalid/x; git remote get-url hub; grep -c DECOY .git/config`),
    );
    expect(task.news()[1]).toMatch(/\nl\nl\nhttps:\/\/example.invalid\/shop.git\n0$/);
    expect((await task.view()).changes).toBeUndefined();
  });

  test.runIf(process.env.THOROUGH)("the Worker is told what the owner is in the middle of", async () => {
    const { run, sh } =
      await startProject(`${SHOP}; ${COMMIT}; git checkout -qb other; echo x > a.txt; git commit -qam x
      git checkout -q main; echo y > a.txt; git commit -qam y`);
    const operations = { "merge other": "a merge", "rebase other": "a rebase", "cherry-pick other": "a cherry-pick" };
    for (const [command, words] of Object.entries(operations)) {
      sh(`git ${command} || true`, "shop");
      const [notice] = (await run({ folder: "shop" })).news();
      expect(notice).toMatch(new RegExp(`in the middle of ${words}\\..*\n.*unresolved conflicts.*: a.txt`));
      sh(`git ${command.replace("other", "--abort")}`, "shop");
    }
  });

  test("nothing is lost when the original is rewritten, collected and moved", async () => {
    const { begin, sh, laptop } = await startProject(
      `${SHOP}; echo b > b.txt; ${COMMIT}; git gc -q; echo c > c.txt; git add c.txt; git commit -qm second`,
    );
    const wait = gate();
    const task = await begin(
      { folder: "shop" },
      start("echo one >> a.txt; git commit -qam one"),
      () => wait.opened.then(() => start("echo two >> a.txt; git fsck; git log --format=%s")),
      done(),
      calls(["edit", { path: "b.txt", old: "b", new: "three" }]),
    );
    await until(() => task.news().length === 2);
    sh(
      `git checkout -q --orphan new; git commit -qm anew; git branch -qD main; git reflog expire --expire=now --all; git gc -q --prune=now
      cd ..; mv shop moved`,
      "shop",
    );
    wait.open();
    await task.ended();
    expect(task.news()[2]).toMatch(/code 0]\none\nsecond\nfirst$/);
    await task.cli("steer", "Go on.");
    await expect.poll(async () => (await task.view()).changes?.summary).toBe("2 files +3 -1, 1 unpushed commit");

    expect(await task.cli("apply")).toMatchObject({ code: 1, stderr: expect.stringContaining("--into DIR") });
    expect(await task.cli("accept", "--into", `${laptop.workspace}/moved`)).toMatchObject({ code: 0 });
    expect(sh("cat a.txt b.txt; git fsck --no-dangling; git log --format=%s HEAD", "moved")).toBe(
      "a\none\ntwo\nthree\none\nanew\n",
    );
  });

  test("what the task put in git's settings runs neither in Farhand's own jobs nor in the owner's git", async () => {
    const { run, sh } = await startProject(`${SHOP}; ${COMMIT}`);
    const plant = `printf '#!/bin/sh\\ntouch "$(dirname "$(git rev-parse --absolute-git-dir)")/ran"; cat' > .git/trap; chmod +x .git/trap
      mkdir -p .git/hooks; cp .git/trap .git/hooks/pre-commit; echo '* filter=trap' > .git/info/attributes; echo b >> a.txt
      for key in core.fsmonitor filter.trap.clean diff.external core.pager; do git config $key .git/trap; done`;
    const task = await run({ folder: "shop" }, start(plant), done(), start("git config core.pager; ls .git/hooks"));
    const { place, changes } = await task.view();
    expect(changes.summary).toBe("1 file +1 -0");
    await task.cli("diff");
    expect(
      sh(`cd '${place.path}'; { git status; git diff; git commit --allow-empty -m x; } &> /dev/null || true; ls`),
    ).toBe("a.txt\n");
    await task.cli("steer", "Go on.");
    await expect.poll(() => task.news()[3]).toMatch(/\n.git\/trap\npre-commit$/);
  });

  test("names that aren't UTF-8, and a file that becomes a folder, survive apply and undo", async () => {
    const { run, sh } = await startProject(
      `${SHOP}; echo x > $'caf\\xe9'; mkdir d; echo d > d/d; ${COMMIT}; echo y > $'new\\nline'`,
    );
    const state = () =>
      sh("find . -name .git -prune -o -printf '%y %p\\n' -type f -exec cat {} + | LC_ALL=C sort | od -c", "shop");
    const before = state();
    const task = await run(
      { folder: "shop" },
      start("echo more | tee -a caf* new*line; rm -r a.txt d; mkdir a.txt; echo in > a.txt/in; ln -s a.txt d"),
    );
    expect(await task.cli("apply")).toMatchObject({ code: 0 });
    expect(sh("cat caf* new*line d/in", "shop")).toBe("x\nmore\ny\nmore\nin\n");
    expect(await task.cli("undo")).toMatchObject({ code: 0 });
    expect(state()).toBe(before);
  });
});
