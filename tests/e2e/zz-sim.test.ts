import { expect, test } from "vitest";
import { startProject } from "../support/project.ts";
import { start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";

test("sim", async () => {
  const { run, sh, world } = await startProject(
    "git init -q shop; cd shop; seq 3 > a; git add -A; git commit -qm first",
  );
  const task = await run(
    { folder: "shop" },
    start(
      "pwd; echo $HOME $TMPDIR; ls -AlR ~ | head -20; cat $GH_CONFIG_DIR/config.yml; mktemp; echo out; echo err >&2; echo out; echo $npm_config_cache; echo 4 >> a; git commit -qam x",
    ),
    calls(["start", { command: "tty; ls $TMPDIR", pty: true }]),
    calls(["write", { path: "b", content: "b\n" }]),
  );
  console.log(task.news().join("\n---\n"), await task.cli("accept"), sh("git log --oneline; ls", "shop"));
  expect(1).toBe(1);
});
