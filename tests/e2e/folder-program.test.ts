/** The built folder program on its own, with no sandbox and no brain. */
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { makeComputer, PROGRAMS } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";

const PROGRAM = join(dirname(PROGRAMS["farhand-daemon"]), "folder-program.js");
const SHOP = "git init -q; echo a > a.txt";
const COMMIT = "git add -A; git commit -qm first";
const CLONE = "FOLDER_KIND_CLONE";
/** Kills the program just before the given one of its renames and deletions. */
const CRASH = `const fs = require("node:fs"); let left = Number(process.env.CRASH_AT);
for (const name of ["renameSync", "unlinkSync"]) {
  const real = fs[name];
  fs[name] = (...args) => { if (--left === 0) process.kill(process.pid, "SIGKILL"); return real(...args); };
}`;

function project(setUp) {
  const { root, workspace, userHome, env, close } = makeComputer();
  onTestFinished(close);
  const [own, shop, crash] = [join(root, "own"), join(workspace, "shop"), join(root, "crash.cjs")];
  for (const folder of [join(own, ".borrowed", "0"), shop]) mkdirSync(folder, { recursive: true });
  writeFileSync(join(userHome, ".gitconfig"), "[user]\nname = Owner\nemail = owner@example.invalid\n");
  writeFileSync(crash, CRASH);
  const sh = (line, cwd = shop) =>
    execFileSync("bash", ["--norc", "-ec", line], { cwd, env, stdio: "pipe" }).toString();
  sh(`${setUp}; ln -s "$PWD/.git/objects" ${own}/.borrowed/0; ln -s "$PWD/.git/lfs" ${own}/.borrowed/0`);

  function run(work, cwd = shop, crashAt = 0) {
    const input = JSON.stringify({ work, own, workspaces: [workspace], hiddenPatterns: [".env"] });
    const options = { cwd, input, env: { ...env, TMPDIR: root, CRASH_AT: String(crashAt) }, encoding: "utf8" as const };
    const { status, stdout } = spawnSync(process.execPath, ["--require", crash, PROGRAM], options);
    return status === 0 ? JSON.parse(stdout) : { failed: status ?? "killed", stdout };
  }
  const prepare = (fields = {}) => run({ prepare: { wanted: CLONE, branch: "farhand/t", ...fields } });
  return {
    sh,
    run,
    prepare,
    clone: join(own, "shop"),
    seal: () => run({ compare: { kind: CLONE, purpose: "PURPOSE_SEAL" } }, join(own, "shop")),
  };
}

describe.skipIf(process.platform === "win32")("the folder program", () => {
  test("killed at any point of an apply or undo, it leaves every file whole, and the next run makes the change once", () => {
    // The first hunk would also apply to its own result.
    const { sh, run, prepare, seal, clone } = project(
      `${SHOP}; yes x | head -20 > same; mkdir d; echo gone > d/gone; ${COMMIT}`,
    );
    const state = (cwd = undefined) => sh("grep -r --exclude-dir=.git '' | sort", cwd);
    prepare();
    sh("echo x >> same; echo b >> a.txt; rm -r d; echo new > new", clone);
    seal();
    const [before, after] = [state(), state(clone)];
    let kills = 0;
    for (let crashAt = 1; crashAt <= 7; crashAt++) {
      for (const [undo, wanted] of [
        [false, after],
        [true, before],
      ]) {
        if (run({ apply: { undo } }, undefined, crashAt).failed) kills++;
        expect(sh("cat a.txt")).toMatch(/^a\n(b\n)?$/);
        expect([run({ apply: { undo } }), state()]).toEqual([{}, wanted]);
      }
    }
    expect(kills).toBeGreaterThanOrEqual(12);
  });

  test("after a crash, it never puts back a file that the owner has edited since", () => {
    const { sh, run, prepare, seal, clone } = project(`${SHOP}; echo z > z.txt; ${COMMIT}`);
    prepare();
    sh("echo task | tee a.txt z.txt", clone);
    seal();
    run({ apply: {} }, undefined, 3);
    expect(sh("cat a.txt z.txt; echo owner > a.txt")).toBe("task\nz\n");
    expect(run({ apply: {} })).toMatchObject({ failed: 1 });
    expect(sh("cat a.txt z.txt; git status --short")).toBe("owner\nz\n M a.txt\n");
  });

  test.skipIf(!has("git-lfs"))("for an outsider it gives only what is committed, still encrypted", () => {
    const { sh, prepare, seal, clone } =
      project(`${SHOP}; git lfs install; git lfs track '*.bin'; echo large | tee x.bin; echo away > y.bin
      git config filter.seal.clean base64; git config filter.seal.smudge 'base64 -d'; echo 'vault filter=seal' >> .gitattributes
      echo '*.bat eol=crlf' >> .gitattributes; printf 'run\\r\\n' > x.bat; echo DECOY | tee vault .env; echo deps > .gitignore; ${COMMIT}
      rm .git/lfs/objects/*/*/"$(sha256sum < y.bin | cut -c -64)"; echo DECOY | tee deps draft >> a.txt; git config private.note DECOY`);
    expect(prepare({ committedOnly: true }).notes).toEqual([
      expect.stringContaining("filter seal"),
      expect.stringContaining(".env"),
    ]);
    expect(sh("grep -r DECOY . || true; git status --short; cat a.txt vault x.bin x.bat; head -c 7 y.bin", clone)).toBe(
      "a\nREVDT1kK\nlarge\nrun\r\nversion",
    );
    expect(() => sh("echo plain > vault; git add vault", clone)).toThrow(/needs a git filter/);
    sh("git checkout -q vault", clone);
    expect(seal()).toEqual({});
  });

  test("where a clone can't keep its path, nothing that it is given leads back to the original", () => {
    const { sh, prepare, clone } = project(`${SHOP}; printf '.venv\\ndeps\\n' > .gitignore; ${COMMIT}
      mkdir .venv deps; touch .venv/pyvenv.cfg; ln -s "$PWD/a.txt" deps/own`);
    expect(prepare()).toMatchObject({
      ignored: ["deps"],
      notes: [expect.stringMatching(/Python environment.*: \.venv/)],
    });
    expect(sh("echo tasks > a.txt; cat deps/own; ls -d .venv || true", clone)).toBe("tasks\n");
  });

  test("it lists the changes of a task that has deleted its own .git", () => {
    const { sh, prepare, seal, clone } = project(`${SHOP}; echo DECOY > .env; ${COMMIT}`);
    prepare();
    sh("rm -rf .git; echo b >> a.txt", clone);
    expect(seal()).toEqual({ files: 1, addedLines: 1 });
  });
});
