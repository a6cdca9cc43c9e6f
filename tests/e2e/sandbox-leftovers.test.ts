import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findProgram } from "../../daemon/processes/programs.ts";
import { leftoversIn } from "../chaos/leftovers.ts";
import { until } from "../support/programs.ts";
import { canSandbox, startSandboxed } from "../support/sandboxed-machine.ts";

test.runIf(canSandbox)("a keeper that is killed while it builds a sandbox leaves no process behind", async () => {
  const tools = join(mkdtempSync(join(tmpdir(), "farhand-")), "bin");
  onTestFinished(() => rmSync(dirname(tools), { recursive: true }));
  mkdirSync(tools);
  // Once `slow` exists, the real bubblewrap starts only after the keeper's death, as it may on a busy machine.
  const script = `#!/bin/sh
    case "$*" in *TCP4-LISTEN*) if [ -e ${tools}/slow ]; then
      : > ${tools}/waiting; while [ -e ${tools}/slow ]; do sleep 0.02; done
      exec ${findProgram("bwrap")} --ro-bind / / --die-with-parent sh -c 'sleep 20; :' ${tools}
    fi; esac
    exec ${findProgram("bwrap")} "$@"`;
  writeFileSync(join(tools, "bwrap"), script, { mode: 0o755 });
  const { brain, machine, inside } = await startSandboxed({ environment: { PATH: `${tools}:/usr/bin:/bin` } });
  await inside("true");
  writeFileSync(join(tools, "slow"), "");
  const job = brain.offer("command", { line: "true" }, { scope: "another" });
  await until(() => existsSync(join(tools, "waiting")));
  process.kill(machine.keeperPids()[0], "SIGKILL");
  expect(await brain.ended(job)).toMatchObject({ state: "LOST" });
  rmSync(join(tools, "slow"));
  expect(await leftoversIn([`\0${tools}`, `${machine.home}/daemon/keepers/`])).toEqual([]);
});
