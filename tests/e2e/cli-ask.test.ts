import { execFile, execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { PROGRAMS, until } from "../support/programs.ts";
import { done, plainRouter, requestsOf, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

let world;
let laptop;
let shop;
let router;
let worker;

beforeAll(async () => {
  world = await makeWorld({ script: (request) => (request.role === "router" ? router : worker)(request) });
  await world.startBrain();
  laptop = await world.addMachine();
  shop = join(laptop.workspace, "shop");
  const init =
    "git init -q shop; git -C shop -c user.name=O -c user.email=o@example.invalid commit -qm 1 --allow-empty";
  execFileSync("sh", ["-ec", init], { cwd: laptop.workspace, env: laptop.env });
});
afterAll(() => world.close());
beforeEach(() => {
  world.model.requests.length = 0;
  [router, worker] = [plainRouter, () => done()];
});

/** Runs a shell line in which `farhand` is the built command. */
const shell = (line, cwd) =>
  promisify(execFile)("sh", ["-c", `farhand() { "$NODE" "$FARHAND" "$@"; }; ${line}`], {
    cwd,
    env: { ...world.server.env, NODE: process.execPath, FARHAND: PROGRAMS.farhand },
  });
const pathsIn = (text) => [...text.matchAll(/read-only, at: (.*)\]/g)].map(([, path]) => path);
const pathOf = (text, name) => pathsIn(text).find((path) => path.endsWith(`/${name}`));
const newestTask = async () => (await world.tasks()).at(-1);

test("piped input and attached files reach the Worker whole, and are no part of its changes", async () => {
  const here = world.server.workspace;
  const blob = randomBytes(2_500_000);
  mkdirSync(join(here, "other"));
  const files = { "$(x) b.bin": blob, "shot.png": PNG, "other/shot.png": "", ".env": "A=1" };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(here, name), content);
  worker = ({ turn, transcript }) =>
    [
      calls(["read", { path: pathOf(transcript, "stdin") }]),
      start(`f='${pathOf(transcript, "__x__b.bin")}'; echo x >> "$f"; cksum < "$f"; cat "\${f%/*}/.env"`),
    ][turn] ?? done();
  const attached = Object.keys(files).flatMap((name) => ["--attach", name]);
  const asked = await world.start(["ask", "fix this", "--wait", "--folder", shop, ...attached], { input: "boom\n" })
    .finished;

  expect(asked).toMatchObject({ code: 0, stdout: expect.stringContaining("Finished.") });
  expect(requestsOf(world, "router")[0].news).toContain("> boom");
  const [first, second, third] = requestsOf(world, "worker");
  expect(pathsIn(first.news)).toHaveLength(5);
  expect(first.news).toContain("> boom");
  expect(JSON.stringify(first.body)).toContain(`data:image/png;base64,${PNG.toString("base64")}`);
  expect(second.news).toBe("1→boom\n");
  expect(third.news).toContain(`${execFileSync("cksum", { input: blob })}A=1`);
  const task = await newestTask();
  expect([task.folder, task.changes]).toEqual([shop, undefined]);
  expect(asked.stderr).toMatch(/read .*\n(.*\n)*.*exit 0/);
  expect(asked.stderr).not.toMatch(/folderWork|attach |discard|task's folder/);

  // The machine deletes them with the task's folder, and gets them again if the task is sent back.
  await until(() => readdirSync(join(laptop.home, "attachments")).length === 0);
  worker = ({ news, transcript }) => (news.includes("again") ? start(`cat '${pathOf(transcript, "stdin")}'`) : done());
  await world.post(`/v1/tasks/${task.id}/steer`, { text: "again" });
  await until(async () => (await world.replies()).filter((text) => text.includes("Finished.")).length === 2);
  expect(requestsOf(world, "worker").at(-1).news).toContain("boom");
});

test("`ask` waits for a slow pipeline but not for a silent input, and says where it was typed", async () => {
  router = () => ({ text: "Heard." });
  const [silent] = await Promise.all([
    world.start(["ask", "silent", "--wait", "--thread", "silent"], { input: "open" }).finished,
    // The pipeline writes only once `ask` has said that it is waiting.
    shell(
      "(until grep -qs Waiting ../said; do sleep 0.1; done; echo late) | farhand ask slow --wait --thread slow 2>../said",
      shop,
    ),
  ]);
  expect(silent).toMatchObject({ code: 0, stderr: expect.stringContaining("open but silent") });
  const { transcript } = requestsOf(world, "router").at(-1);
  expect(transcript).toContain(`slow\n\n[Typed in the folder "${shop}" on laptop]`);
  expect(transcript).toContain("> late");
  expect(transcript).not.toContain(`Typed in the folder "${world.server.workspace}`);
});

test("what can't be attached, or a folder in no workspace, is refused before anything is sent", async () => {
  const huge = join(world.server.workspace, "huge");
  writeFileSync(huge, "");
  truncateSync(huge, 25 * 2 ** 20 + 1);
  const cases = [
    [["--attach", "huge"], /over 25 MiB/],
    [["--attach", "missing"], /no such file/],
    [["--attach", "."], /is a folder/],
    [["--folder", "."], /in no machine's workspace/],
    [["--folder", "./missing"], /no folder/],
  ];
  for (const [args, cause] of cases)
    expect(await world.farhand("ask", "refused", ...args)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(cause),
    });
  expect(world.model.requests).toEqual([]);
});

test("a thread that steers another's task is told the result, and what it attached reaches the Worker", async () => {
  worker = ({ turn, news }) =>
    turn === 0
      ? calls(["report", { status: "question", text: "Which?" }])
      : done(pathOf(news, "stdin") ? "Used the blue one." : "Nothing came.");
  await world.say("paint");
  await until(async () => (await world.replies()).at(-1).includes("Which?"));
  const { id } = await newestTask();
  router = (request) =>
    request.news.includes("in thread b]")
      ? calls(["steer", { task: id, text: "blue" }], ["reply", { text: "Told it.", thread: "b" }])
      : plainRouter(request);
  const asked = await world.start(["ask", "blue", "--wait", "--thread", "b"], { input: "#00f" }).finished;
  expect(asked).toMatchObject({ code: 0, stdout: expect.stringMatching(/Told it.*Used the blue one/s) });
  expect(asked.stderr).toContain(`(${id}) is done`);
  expect((await world.replies()).at(-1)).toContain("Used the blue one.");
});

test("an attachment waits through the Router's question, and a new task gets an earlier one's findings", async () => {
  worker = () => done("The cause is the cache.");
  await world.outcome(await world.say("look"));
  const earlier = await newestTask();
  router = () => ({ text: "Which project?" });
  await world.start(["ask", "mend it", "--wait"], { input: "trace" }).finished;
  router = (request) => plainRouter(request, { findings: earlier.id });
  await world.outcome(await world.say("shop"));
  const { news } = requestsOf(world, "worker").at(-1);
  expect(news).toContain("> The cause is the cache.");
  expect(news).toContain("> trace");
});
