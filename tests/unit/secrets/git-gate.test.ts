import { execFile, execFileSync } from "node:child_process";
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { installGate } from "../../../daemon/sandbox/histories/git-gate.ts";
import { GitLog } from "../../../daemon/sandbox/histories/git-log.ts";

/** `wrapper` is a script of the owner's that is first on their PATH as git. */
function gatedFolder({ wrapper = "" } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "farhand-")));
  const [gate, bin, opened, asked] = [join(root, "the [gate]"), join(root, "bin"), [], []];
  const log = new GitLog(
    { source: root, path: root, access: "write" },
    {
      opened: (path) => opened.push(path),
      cloned: async () => void asked.push("cloned"),
      ask: async (path) => void asked.push(path),
    },
  );
  onTestFinished(() => {
    log.close();
    vi.unstubAllEnvs();
    rmSync(root, { recursive: true });
  });
  execFileSync("git", ["init", "-q", root]);
  mkdirSync(bin);
  if (wrapper) writeFileSync(join(bin, "git"), wrapper, { mode: 0o755 });
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
  installGate(gate);
  log.start();
  const env = { ...log.environment, HOME: root, PATH: `${gate}:${process.env.PATH}` };
  const run = async (line) => (await promisify(execFile)("bash", ["--norc", "-c", line], { cwd: root, env })).stdout;
  return { root, log, file: log.environment.GIT_TRACE_SETUP, opened, asked, run };
}

describe.skipIf(process.platform === "win32")("a job's git", () => {
  test("gives aliases and hooks the job's own variables", async () => {
    const { run, asked, root } = gatedFolder();
    const line = "export folder=a id=b log=c git=d answer=e; git -c alias.say='!echo $folder$id$log$git$answer' say";
    expect(await run(line)).toBe("abcde\n");
    expect(asked).toEqual([join(root, ".git")]);
  });

  test("doesn't wait in a repository that the job began, until objects come from elsewhere", async () => {
    const { run, asked, root } = gatedFolder();
    const commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a";
    await run(`set -e; ${commit}; git init -q -b main one; mkdir -p two/in; git -C two init -q; git init -q --bare "$PWD/three"
      cd one; ${commit}; git log; git -C ../two/in diff; git -C ../three branch; git clone -q . ../four; git -C ../four log`);
    expect(asked).toEqual([]);
    await run(`set -e; git -C two fetch -q ..; git -C two show FETCH_HEAD; git -C one --git-dir=../.git log
      mkdir copy; cp -r .git copy; git init -q copy; git -C copy log
      echo another-job > one/.git/objects/info/farhand-scratch; git -C one log`);
    expect(asked).toEqual(["two/.git", ".git", "copy/.git", "one/.git"].map((path) => join(root, path)));
  });

  test("waits for the other histories that `archive --remote` and a search of submodules read", async () => {
    const { run, asked, root } = gatedFolder();
    const commit = "-c user.name=a -c user.email=a@example.com commit -qm a";
    await run(`git init -q 'a kit' && touch 'a kit/.git/FETCH_HEAD' && echo a >'a kit/a' && git -C 'a kit' add a && git -C 'a kit' ${commit}
      git -c protocol.file.allow=always submodule -q add "$PWD/a kit" part && git remote add kit "file://$PWD/a kit"`);
    async function askedBy(line) {
      asked.length = 0;
      await run(line);
      return asked.map((path) => path.replace(root, ""));
    }
    for (const remote of ["--remote='a kit'", "--remote kit"])
      expect(await askedBy(`git archive ${remote} HEAD`)).toEqual(["/.git", "/a kit/.git"]);
    expect(await askedBy("git grep --recurse-submodules a")).toEqual(["/.git", "/.git/modules/part"]);
  });

  test("may be the owner's wrapper, which runs the first other git on the PATH", async () => {
    const wrapper = `#!/usr/bin/env bash
      [ "$WRAPPED" ] && { echo "it ran itself again"; exit; }
      WRAPPED=1 exec "$(type -ap git | grep -vxF "$0" | head -1)" "$@"`;
    expect(await gatedFolder({ wrapper }).run("git branch --show-current")).toMatch(/^(main|master)\n$/);
  });

  test("clones with git's own input and exit code, and passes on a signal", async () => {
    const wrapper = `#!/bin/sh
      [ "$2" = slow ] || { cat; exit "$2"; }
      trap 'echo stopped; exit 1' TERM; touch started; while :; do sleep 0.02; done`;
    const { run, asked } = gatedFolder({ wrapper });
    expect(await run("echo typed | git clone 0; echo $?; git clone 7 </dev/null; echo $?")).toBe("typed\n0\n7\n");
    const stopped = "git clone slow & until [ -e started ]; do sleep 0.02; done; kill $!; wait $!; echo $?";
    expect(await run(stopped)).toBe("stopped\n143\n");
    expect(asked).toEqual(["cloned"]);
  });

  test("keeps a small log, and no line is lost when that is replaced or removed", () => {
    const { log, file, opened } = gatedFolder();
    const lineFor = (path) => `setup: chdir from '/' to '${path}'\n`;
    for (const path of ["/a", "/b", "/c"]) {
      appendFileSync(file, "setup: prefix: (null)\n".repeat(50_000) + lineFor(path));
      log.read();
      expect(statSync(file).size).toBe(0);
    }
    appendFileSync(file, lineFor("/d"));
    rmSync(file);
    appendFileSync(file, lineFor("/e"));
    log.read();
    expect(opened).toEqual(["/a", "/b", "/c", "/d", "/e"]);
  });

  test("can't have the keeper make or read a file through a link in the log's place", () => {
    const { root, log, file, opened } = gatedFolder();
    rmSync(file);
    symlinkSync(join(root, "outside"), file);
    log.read();
    expect(existsSync(join(root, "outside"))).toBe(false);
    writeFileSync(join(root, "outside"), "setup: chdir from '/' to '/a'\n");
    log.read();
    expect(opened).toEqual([]);
  });
});
