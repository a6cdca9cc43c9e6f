/** A task runs its own code, with the owner's tools. */
import { describe, expect, test } from "vitest";
import { setPolicy } from "../support/approvals.ts";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, gate, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";

const SHOP = "git init -q shop; cd shop; echo a > a.txt";
const COMMIT = "git add -A; git commit -qm first";
/** Enough files that a folder is given as an overlay. */
const enlarge = (folder) => `mkdir -p ${folder}/many; (cd ${folder}/many; seq 5100 | xargs touch)`;
/** An environment that imports the project from where it is, as `pip install -e .` leaves it. */
const PYTHON = `${SHOP}; mkdir src; echo 'price = 1' > src/shop.py; printf '.venv\\n__pycache__\\n' > .gitignore; ${COMMIT}
python3 -m venv --without-pip .venv; echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/shop.pth"`;
const IMPORT = ".venv/bin/python -c 'import shop; print(shop.price)'";
const access = (folder) => calls(["use", { tool: "access", args: { folder } }]);

describe.skipIf(!canSandbox)("a task in a clone", () => {
  test.skipIf(!has("python3")).each([
    ["a copy", ""],
    ["an overlay", enlarge(".venv")],
  ])("imports its own code with the owner's environment, given as %s, and can't change that", async (how, more) => {
    const { run, sh } = await startProject(`${PYTHON}; ${more}`);
    const task = await run(
      { folder: "shop" },
      start(`${IMPORT}; mountpoint -q .venv && echo an overlay || echo a copy`),
      calls(["write", { path: "src/shop.py", content: "price = = 2\n" }], ["start", { command: IMPORT }]),
      calls(
        ["write", { path: ".venv/new", content: "x" }],
        ["start", { command: "rm .venv/pyvenv.cfg; ls .venv/new" }],
      ),
    );
    expect(task.news()[0]).toContain("yours to change, such as .venv.");
    expect(task.news()[1]).toContain(`code 0]\n1\n${how}`);
    expect(task.news()[2]).toMatch(/code 1][\s\S]*work\/shop\/src\/shop.py[\s\S]*SyntaxError/);
    expect(task.news()[3]).toContain("code 0]\n.venv/new");
    expect(sh(`${IMPORT}; ls .venv/new || true`, "shop")).toBe("1\n");
    expect((await task.view()).changes.summary).toBe("1 file +1 -1");
  });

  test.skipIf(!has("python3"))("imports its own code outside the sandbox too", async () => {
    const machine = { pairArgs: ["--allow-unconfined"] };
    const { run, sh, laptop, world } = await startProject(`${PYTHON}; echo DECOY > .env`, { machine });
    setPolicy(laptop, { profile: "full" });
    await until(async () => (await world.get("/v1/machines")).items[0].sandbox === "none");
    const task = await run(
      { folder: "shop" },
      start(`echo 'price = 22' > ${laptop.workspace}/shop/src/shop.py; ${IMPORT}; ls .env`),
    );
    expect(task.news()[1]).toMatch(/\n22\nls: .*No such file/);
    expect(sh(IMPORT, "shop")).toBe("1\n");
  });

  test("never takes what the owner has built since for the build of its own sources", async () => {
    const build = "[ out/a -nt a.txt ] || cp a.txt out/a; cat out/a";
    const { begin, sh } = await startProject(
      `${SHOP}; echo out > .gitignore; ${COMMIT}; ${enlarge("out")}; touch out/a`,
    );
    const wait = gate();
    const task = await begin({ folder: "shop" }, start("echo tasks > a.txt"), () =>
      wait.opened.then(() => start(build)),
    );
    await until(() => task.news().length === 2);
    await until(() =>
      sh('touch out/a; [ out/a -nt "$(echo "$FARHAND_HOME"/folders/*/shop/a.txt)" ] && echo later || true', "shop"),
    );
    expect(sh("cp a.txt out/a; cat out/a", "shop")).toBe("a\n");
    wait.open();
    await task.ended();
    expect(task.news()[2]).toMatch(/code 0]\ntasks$/);
  });

  test("keeps the owner's dependencies through their reinstall, and files that it adds to git there", async () => {
    const install = `${enlarge("deps")}; echo dep > deps/dep`;
    const { begin, sh } = await startProject(
      `${SHOP}; printf 'deps\\nlogs/*\\n' > .gitignore; ${COMMIT}; mkdir logs; ${install}`,
    );
    const owner = (line, next) => () => {
      sh(line, "shop");
      return next;
    };
    const task = await begin(
      { folder: "shop" },
      owner("rm -r deps", start("cat deps/dep")),
      owner(install, start("cat deps/dep && echo x | tee logs/x > deps/new && git add -f deps/new")),
    );
    await task.ended();
    expect(task.news()[1]).toContain("the owner has removed or replaced theirs");
    expect(task.news()[2]).toMatch(/code 0]\ndep$/);
    expect((await task.cli("diff")).stdout).toContain("+++ b/deps/new");
  });

  test("can read the projects that its own points to, and others only when it asks", async () => {
    const { run, sh, laptop } =
      await startProject(`mkdir kit lib 'my tools' other; echo 'module.exports = "kit"' > kit/index.js
      echo DECOY > kit/.env; echo lib > lib/go.mod; echo tools > 'my tools/t'; echo other > other/notes
      ${SHOP}; echo node_modules > .gitignore; mkdir -p node_modules/@acme; ln -s ../../../kit node_modules/@acme/kit
      echo 'replace lib => ../lib' > go.mod; echo '{"dependencies": {"t": "file:../my tools"}}' > package.json; ${COMMIT}`);
    const task = await run(
      { folder: "shop" },
      start(`node -p 'require("@acme/kit")'; cat ../lib/go.mod ../my*/t; ls ..`),
      start("cat ../other/notes ../kit/.env; touch ../kit/x"),
      access(laptop.userHome),
      access("../other"),
      start("cat ../other/notes"),
    );
    expect(task.news()[1]).toMatch(/\nkit\nlib\ntools\nkit\nlib\nmy tools\nshop$/);
    expect(task.news()[2]).toMatch(
      /notes is outside the task's own folder.*ask for access.*\.env is hidden.*can't change it/,
    );
    expect(task.news()[3]).toContain("Give the full path of a folder in a workspace");
    expect(task.news()[5]).toMatch(/\nother$/);
    expect(task.news().join()).not.toContain("DECOY");
    expect(sh("ls kit")).toBe("index.js\n");
  });

  test("is told which hidden files it lacks, and may make its own", async () => {
    const { run, sh } =
      await startProject(`${SHOP}; echo DECOY > test.key; printf '.env\\nlocal\\n' > .gitignore; ${COMMIT}
      mkdir local; echo DECOY | tee .env local/id_rsa; echo fine > local/notes`);
    const task = await run(
      { folder: "shop" },
      start("grep -r DECOY .; ls local; cat .env"),
      start("echo mine > .env; cat .env; git status --short"),
    );
    expect(task.news()[0]).toMatch(/policy hides them: test.key, .env, local\/id_rsa\. .*farhand-daemon secret import/);
    expect(task.news()[1]).toMatch(
      /\.env is hidden by the machine's policy.*secret import.*\nnotes\ncat: .env: No such file/,
    );
    expect(task.news()[2]).toMatch(/code 0]\nmine$/);
    expect((await task.cli("accept")).stdout).toMatch(/stay in .*: \.env\./);
    expect(sh("cat .env", "shop")).toBe("DECOY\n");
  });

  test("starts after the project's setup script, once, and hears of its failure", async () => {
    const { run, sh } = await startProject(`${SHOP}; echo made > .gitignore; mkdir .farhand api; touch api/x
      printf '\\xef\\xbb\\xbf#!/bin/sh\\r\\ncd "$(dirname "$0")/.."\\r\\necho once >> made\\r\\n' > .farhand/setup; ${COMMIT}`);
    const task = await run({ folder: "shop/api" }, start("cat ../made; touch new"), done(), start("cat ../made"));
    await task.cli("steer", "Again.");
    await expect.poll(() => task.news().length).toBe(4);
    expect(task.news()[0]).toContain(".farhand/setup has run");
    expect([task.news()[1], task.news()[3]]).toEqual(Array(2).fill(expect.stringMatching(/code 0]\nonce$/)));
    expect(sh("ls made || true", "shop")).toBe("");

    sh("echo 'echo no database; exit 3' > .farhand/setup", "shop");
    const failing = await run({ folder: "shop" });
    expect(failing.news()[0]).toMatch(/setup script failed.*\n.*exited with code 3]\nno database/);
  });

  test("is given rules and skills however they were saved, or is told why not", async () => {
    const { run } =
      await startProject(`${SHOP}; echo 'See CLAUDE.md' | iconv -t utf16 > AGENTS.md; echo 'Use tabs.' > CLAUDE.md
      mkdir -p .claude/skills/{late,broken}; printf '\\0\\1' > .claude/skills/broken/SKILL.md
      { echo ---; seq -f 'key%g: value' 100; echo 'description: Comes late.'; echo ---; } > .claude/skills/late/SKILL.md`);
    const [notice] = (await run({ folder: "shop" })).news();
    expect(notice).toMatch(/broken\/SKILL.md couldn't be read: it isn't text[\s\S]*Use tabs[\s\S]*late: Comes late\./);
  });
});
