/**
 * `npx tsx tests/released/save.ts`, after a build, records this version: its protocol, its API, and what a brain and a
 * daemon store. Every later version is checked against every record. The keys and the secret in them guard nothing.
 */
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { RELEASE } from "../../common/versions.ts";
import { until } from "../support/programs.ts";
import { start, workerSays } from "../support/scripts.ts";
import { setSecret } from "../support/test-secrets.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

const folder = fileURLToPath(new URL(RELEASE, import.meta.url));
mkdirSync(folder);
const file = (name) => join(folder, name);
const pack = (name, from, ...paths) =>
  execFileSync("tar", ["-czf", file(name), "--owner=0", "--group=0", "--numeric-owner", "-C", from, ...paths]);

const toml = `[retention]
log_days = 36500
history_days = 36500

[budget]
task_usd = 2

[presets.careful]
prompt = "Ask before you change anything."
`;
const script = workerSays(start("echo zebra"), calls(["report", { status: "question", text: "Go on?" }]));
const world = await makeWorld({ script, toml });
try {
  await world.startBrain();
  const laptop = await world.addMachine("laptop", { layout: { home: "state" } });
  await setSecret(laptop, "kept_7Qm2xVb9Lk4Rz8Tn", "TOKEN", "--host", "api.example.com", "--store", "file");
  await world.post("/v1/notes", { text: "shop uses pnpm" });
  const { token } = await world.post("/v1/tokens", { name: "phone" });
  const long = await laptop.run("seq 30000");
  await world.say("Look for animals.");
  await until(async () => (await world.replies()).length === 2);
  const answers = {};
  for (const path of ["/v1/threads/main/messages", "/v1/notes", "/v1/jobs", "/v1/triggers"])
    answers[path] = await world.get(path);
  const facts = { token, workspace: laptop.workspace, longJob: long.id, answers };
  writeFileSync(file("facts.json"), `${JSON.stringify(facts, null, 2)}\n`);
  writeFileSync(file("openapi.json.gz"), gzipSync(JSON.stringify(await world.get("/v1/openapi.json"))));
  execFileSync("npx", ["buf", "build", "--exclude-source-info", "--output", file("protocol.binpb")]);

  await until(() => laptop.keeperPids().length === 0);
  await laptop.daemon.kill("SIGTERM");
  await world.killBrain("SIGTERM");
  pack("brain.tar.gz", world.server.home, "farhand.toml", "brain/brain.db");
  pack("daemon.tar.gz", laptop.home, "--exclude=sandbox-test.json", "--exclude=*.log", ".");
} finally {
  await world.close();
}
