/** The built folder program on its own, with no sandbox and no brain. */
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { makeComputer, PROGRAMS } from "./programs.ts";

const PROGRAM = join(dirname(PROGRAMS["farhand-daemon"]), "folder-program.js");
const CLONE = "FOLDER_KIND_CLONE";
/** Kills the program just before the given one of its steps: a rename, a deletion, or a change to an index or a branch. */
const CRASH = `let left = Number(process.env.CRASH_AT);
const counted = (module, name, counts = () => true) => {
  const real = module[name];
  module[name] = (...args) => { if (counts(...args) && --left === 0) process.kill(process.pid, "SIGKILL"); return real(...args); };
};
counted(require("node:fs"), "renameSync");
counted(require("node:fs"), "unlinkSync");
counted(require("node:child_process"), "spawn", (_, args) => args[0] === "--git-dir=.git" && args.some((arg) => /^update-/.test(arg)));`;

/** `setUp` is a shell script that makes a repository in the current folder. */
export function project(setUp) {
  const { root, workspace, userHome, env, close } = makeComputer();
  onTestFinished(close);
  const [shop, crash] = [join(workspace, "shop"), join(root, "crash.cjs")];
  mkdirSync(shop);
  writeFileSync(
    join(userHome, ".gitconfig"),
    "[user]\nname = Owner\nemail = owner@example.invalid\n[init]\ndefaultBranch = main\n",
  );
  writeFileSync(crash, CRASH);
  const sh = (line, cwd = shop) =>
    execFileSync("bash", ["--norc", "-ec", line], { cwd, env, stdio: "pipe" }).toString();
  sh(setUp);

  /** For each task's folder, the layers that it has brought into the checkout, as the brain records them. */
  const brought = new Map();

  /** `earlier` are tasks whose work it starts from. */
  function newTask(...earlier) {
    const own = mkdtempSync(join(root, "own-"));
    const clone = join(own, "shop");
    // In place of the keeper's hard links.
    for (const [at, folder] of [".git", ".git/modules/lib"].entries()) {
      const borrowed = join(own, ".borrowed", String(at));
      mkdirSync(borrowed, { recursive: true });
      for (const name of ["objects", "lfs"]) symlinkSync(join(shop, folder, name), join(borrowed, name));
    }
    let [landings, landingsBefore, round] = [0, 0, 0];
    const takenLayers = () => [...brought].flatMap(([other, layers]) => (other === own ? [] : layers));

    function run(work, cwd, crashAt = 0) {
      const input = JSON.stringify({
        work,
        own,
        earlierFolders: earlier.map((task) => task.own),
        workspaces: [workspace],
        hiddenPatterns: [".env"],
      });
      const options = {
        cwd,
        input,
        env: { ...env, TMPDIR: root, CRASH_AT: String(crashAt) },
        encoding: "utf8" as const,
      };
      const { status, stdout } = spawnSync(process.execPath, ["--require", crash, PROGRAM], options);
      return status !== 0
        ? { failed: status ?? "killed", stdout }
        : stdout.startsWith("{")
          ? JSON.parse(stdout)
          : stdout;
    }
    const prepare = (fields = {}, cwd = shop) =>
      run({ prepare: { wanted: CLONE, branch: "farhand/t", takenLayers: takenLayers(), ...fields } }, cwd);
    return {
      own,
      clone,
      run,
      prepare,
      sendBack: (isTaken = false) =>
        prepare({ checkout: shop, round: ++round, checkpoint: isTaken ? "CHECKPOINT_RENEW" : undefined }, clone),
      seal: () => run({ compare: { kind: CLONE, purpose: "PURPOSE_SEAL" } }, clone),
      diff: (statOnly = false) => run({ compare: { kind: CLONE, purpose: "PURPOSE_SHOW_SEALED", statOnly } }, clone),
      /** A repeat is a job whose first result the brain never got. */
      land(verdict, { crashAt = 0, isRepeat = false, withMarkers = false } = {}) {
        if (!isRepeat) landingsBefore = landings;
        const land = {
          mode: `MODE_${verdict.toUpperCase()}`,
          withMarkers,
          branch: "farhand/t",
          clone,
          landings: landingsBefore,
          takenLayers: takenLayers(),
        };
        const result = run({ land }, shop, crashAt);
        if (!result.failed) landings = result.landings ?? 0;
        if (!result.failed) brought.set(own, result.layers ?? []);
        return result;
      },
    };
  }

  /** A task that has run a shell script in its clone, and has ended. */
  function taskThatDid(script, ...earlier) {
    const task = newTask(...earlier);
    const prepared = task.prepare();
    sh(script, task.clone);
    return { ...task, prepared, sealed: task.seal() };
  }
  return { root, shop, sh, newTask, taskThatDid };
}

/** Pieces of shell scripts. */
export const commit = (message) => `git add -A; git commit -qm ${message}`;
export const edit = (line, text, file = "a") => `sed -i 's/^${line}$/${text}/' ${file}`;
export const LOG = "git log --format=%s --topo-order";
export const SHOP = `git init -q; seq 30 > a; seq 31 60 > b; echo out > .gitignore; ${commit("first")}`;
