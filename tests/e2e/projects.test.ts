import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { done, plainRouter, requestsOf } from "../support/scripts.ts";
import { calls, startWorld } from "../support/test-world.ts";

test("the Router learns of a new project, delegates to it by name while its machine is offline, and forgets a hidden one", async () => {
  let known = "";
  const script = (request) => {
    if (request.role === "worker") return done();
    if (request.news.includes("thread main]\nlook")) return calls(["machines", {}]);
    known = /^laptop: .*/m.exec(request.news)?.[0] ?? known;
    return request.news.includes("laptop: ") ? { text: "Seen." } : plainRouter(request, { folder: "shop" });
  };
  const world = await startWorld({ script });
  const laptop = await world.addMachine();
  const knows = (check) =>
    until(async () => {
      await world.outcome(await world.say("look"));
      return check(known);
    });
  const commit = "git -c user.name=O -c user.email=o@example.invalid commit -qm 'Open the shop'";
  const setUp = `git init -q payroll; git init -q acme/shop; cd acme/shop; echo > a; git add a; ${commit}; echo > draft`;
  execFileSync("sh", ["-ec", setUp], { cwd: laptop.workspace, env: laptop.env });
  await knows((line) => /acme\/shop, payroll/.test(line));
  const policy = join(laptop.home, "policy.toml");
  writeFileSync(policy, readFileSync(policy, "utf8").replace(/^hidden = \[/m, '$&"payroll", '));
  await knows((line) => !line.includes("payroll"));

  await laptop.killDaemon();
  await world.say("fix the tests in shop");
  await until(async () => (await world.tasks()).length > 0);
  await laptop.startDaemon();
  await until(() => requestsOf(world, "worker").length > 0);
  const [{ news }] = requestsOf(world, "worker");
  expect(news).toMatch(
    /Your folder: \S+shop,[\s\S]*unfinished work: \?\? draft\nLatest commits: \w+ "Open the shop"\nFiles: a, draft/,
  );
  expect(news).toMatch(/, bash\. /);
});
