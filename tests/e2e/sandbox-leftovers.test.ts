import { expect, test } from "vitest";
import { findProgram } from "../../daemon/processes/programs.ts";
import { leftoversIn } from "../chaos/leftovers.ts";
import { until } from "../support/programs.ts";
import { canSandbox, startSandboxed } from "../support/sandboxed-machine.ts";

test.runIf(canSandbox)("a keeper that is killed while it builds a sandbox leaves no process behind", async () => {
  // While `slow` exists, the real bubblewrap is late to start, as it may be on a busy machine.
  const { brain, machine, inside, outside } = await startSandboxed({
    setUp: `mkdir ~/bin; echo 'PATH=~/bin:$PATH' > ~/.profile
      printf '%s\\n' '#!/bin/sh' "while [ -e $PWD/slow ]; do : > $PWD/waiting; sleep 0.02; done" 'exec ${findProgram("bwrap")} "$@"' > ~/bin/bwrap
      sed -i '2s/^/case "$*" in *TCP4-LISTEN*) /; 2s/$/; esac/' ~/bin/bwrap; chmod +x ~/bin/bwrap`,
  });
  await inside("true");
  outside("touch slow");
  const job = brain.offer("command", { line: "true" }, { scope: "another" });
  await until(() => outside("ls").includes("waiting"));
  process.kill(machine.keeperPids()[0], "SIGKILL");
  expect(await brain.ended(job)).toMatchObject({ state: "LOST" });
  outside("rm slow");
  expect(await leftoversIn([`${machine.home}/daemon/keepers/`])).toEqual([]);
});
