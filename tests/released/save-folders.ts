/**
 * `npx tsx tests/released/save-folders.ts`, after a build, records this version's tasks that await review: the brain's
 * database, the machine's folders and the owner's checkouts. Run it after save.ts.
 */
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { RELEASE } from "../../common/versions.ts";
import { until } from "../support/programs.ts";
import { done, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

const file = (name) => join(fileURLToPath(new URL(RELEASE, import.meta.url)), name);
const pack = (name, from, ...paths) =>
  execFileSync("tar", ["-czf", file(name), "--owner=0", "--group=0", "--numeric-owner", "-C", from, ...paths]);

/** Each works in a checkout of its own name. */
const TASKS = {
  pending: { command: "echo task >> a.txt; echo new > new; git add new; git commit -qm new" },
  applied: { command: "echo task >> a.txt" },
  resumed: { command: "echo task >> a.txt" },
  asking: { command: "echo task >> a.txt", last: calls(["report", { status: "question", text: "Go on?" }]) },
  inplace: { command: "echo task >> a.txt", place: "in_place" },
};

function script({ role, news, transcript, turn }) {
  if (role === "worker") {
    const { command, last = done() } = TASKS[/\[Task: (\w+)\]/.exec(transcript)[1]];
    return turn === 0 ? start(command) : last;
  }
  const title = /\[Message from the owner in thread \S+\]\n(\w+)/.exec(news)?.[1];
  return title
    ? calls(["delegate", { title, brief: "Do it.", folder: title, place: TASKS[title].place }])
    : { text: "" };
}

const world = await makeWorld({ script, toml: "[retention]\nlog_days = 36500\nhistory_days = 36500\n" });
try {
  await world.startBrain();
  const laptop = await world.addMachine("laptop", { layout: { home: "state" } });
  writeFileSync(join(laptop.userHome, ".gitconfig"), "[user]\nname = Owner\nemail = owner@example.invalid\n");
  for (const name of Object.keys(TASKS)) {
    const setUp = `git init -q --template= -b main ${name}; cd ${name}; echo a > a.txt; echo deps > .gitignore; git add -A; git commit -qm first
      echo owner >> a.txt; mkdir deps; echo dep > deps/dep`;
    execFileSync("bash", ["-ec", setUp], { cwd: laptop.workspace, env: laptop.env });
    await world.say(name);
    await until(async () =>
      (await world.tasks()).find((task) => task.title === name && (task.changes || task.state === "waiting_user")),
    );
  }
  await world.farhand("task", "apply", (await world.tasks()).find(({ title }) => title === "applied").id);

  await until(() => laptop.keeperPids().length === 0);
  await laptop.daemon.kill("SIGTERM");
  await world.killBrain("SIGTERM");
  writeFileSync(file("folders.json"), `${JSON.stringify({ root: laptop.root }, null, 2)}\n`);
  pack("folders-brain.tar.gz", world.server.home, "farhand.toml", "brain/brain.db");
  pack(
    "folders-machine.tar.gz",
    laptop.root,
    "--exclude=sandbox-test.json",
    "--exclude=*.log",
    "--exclude=scopes",
    ".",
  );
} finally {
  await world.close();
}
