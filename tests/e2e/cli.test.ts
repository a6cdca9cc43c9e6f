import { execFile } from "node:child_process";
import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { gatedCommand } from "../support/gated-job.ts";
import { makeComputer, PROGRAMS, until } from "../support/programs.ts";
import { startWorld } from "../support/test-world.ts";
import { makeWorld, ON_SQLITE, TOKEN } from "../support/world.ts";

let world;
let laptop;

beforeAll(async () => {
  world = await makeWorld({ env: ON_SQLITE });
  await world.startBrain();
  laptop = await world.addMachine();
});
afterAll(() => world.close());

const failure = (cause) => ({ code: 1, stdout: "", stderr: expect.stringMatching(cause) });
const newestJob = async () => (await world.get("/v1/jobs?limit=1")).items[0];

function otherComputer(env) {
  const computer = makeComputer(env);
  onTestFinished(computer.close);
  return { ...computer, farhand: (args, options) => computer.start("farhand", args, options).finished };
}

test("with no model, `run` works and `ask` says what to set", async () => {
  const ran = await world.farhand("run", "laptop", "--", "echo out; echo err >&2; exit 3");
  expect(ran).toEqual({ code: 3, stdout: "out\nerr\n", stderr: "" });
  expect(await world.farhand("ask", "hello", "--wait")).toMatchObject(failure(/Set DEEPSEEK_API_KEY/));
});

test("`run` passes several words on exactly as given", async () => {
  const words = ["a b", "", "it's", "$HOME", "*", "é\n", "--pty", "~"];
  const { stdout } = await world.farhand("run", "laptop", "--", "printf", "[%s]", ...words);
  expect(stdout).toBe(words.map((word) => `[${word}]`).join(""));
});

test("`run` explains an end that has no exit code, and a mistake in its arguments", async () => {
  const [timedOut, nowhere, mistyped] = await Promise.all([
    world.farhand("run", "--timeout", "1", "laptop", "--", "sleep 600"),
    world.farhand("run", "lapdog", "--", "true"),
    world.farhand("run", "--timeout", "5m", "laptop", "--", "true"),
  ]);
  expect(timedOut).toMatchObject({ code: 255, stderr: expect.stringContaining("was stopped") });
  expect(nowhere).toMatchObject(failure(/no machine named "lapdog"/));
  expect(mistyped).toMatchObject(failure(/--timeout can't be "5m"/));
});

test("`run --input` delivers all of a long input, and `--pty` gives a terminal", async () => {
  const input = "é line\n".repeat(40_000);
  const copied = await world.start(["run", "--input", "laptop", "--", "cat"], { input }).finished;
  expect({ ...copied, stdout: copied.stdout === input }).toEqual({ code: 0, stdout: true, stderr: "" });
  expect((await world.farhand("run", "--pty", "laptop", "--", "test -t 1 && echo yes")).stdout).toBe("yes\r\n");
});

test("`run --input` ends with its command, though its own input is still open", async () => {
  const run = world.start(["run", "--input", "laptop", "--", "head -n 1"], { input: "open" });
  run.stdin.write("one\n");
  expect(await run.finished).toEqual({ code: 0, stdout: "one\n", stderr: "" });
});

test("Ctrl-C stops the command that `run` started", async () => {
  const run = world.start(["run", "laptop", "--", gatedCommand(laptop).line]);
  await until(() => run.stdout);
  expect(await run.kill("SIGINT")).toMatchObject({ code: 130 });
  expect(await newestJob()).toMatchObject({ state: "stopped" });
});

test("a command whose reader has had enough is stopped", async () => {
  const piped = ["-c", '"$@" | head -n 1', "sh", process.execPath, PROGRAMS.farhand, "run", "laptop", "--", "yes"];
  expect(await promisify(execFile)("sh", piped, { env: world.server.env })).toEqual({ stdout: "y\n", stderr: "" });
  await expect.poll(newestJob).toMatchObject({ summary: "yes", state: "stopped" });
});

test.each(["SIGKILL", "SIGTERM"])("`run` prints each byte once when the brain gets %s halfway", async (signal) => {
  const command = gatedCommand(laptop);
  const run = world.start(["run", "laptop", "--", command.line]);
  await until(() => run.stdout);
  await world.killBrain(signal);
  await command.finish();
  await world.startBrain();
  expect(await run.finished).toMatchObject({ code: 7, stdout: "before\nafter\n" });
  expect(command.runs()).toBe(1);
});

test("jobs, machines and tasks are listed for people and as JSON, and a job can be read and stopped", async () => {
  const { id } = await laptop.run("echo listed");
  const [jobs, json, machines, tasks, output, stop] = await Promise.all([
    world.farhand("jobs", "--machine", "laptop", "--limit", "1"),
    world.farhand("machines", "--json"),
    world.farhand("machines"),
    world.farhand("tasks", "--json"),
    world.farhand("job", "output", id),
    world.farhand("job", "stop", id),
  ]);
  expect(jobs.stdout).toMatch(new RegExp(`^ID .*\n${id} +laptop +exited 0 +echo listed\n$`));
  expect(JSON.parse(json.stdout)).toMatchObject({ items: [{ name: "laptop", online: true }] });
  expect(machines.stdout).toMatch(/laptop +online/);
  expect(JSON.parse(tasks.stdout)).toEqual({ items: [] });
  expect(output).toMatchObject({ code: 0, stdout: "listed\n" });
  expect(stop.stdout).toContain("has ended: exited");
});

test("`login` keeps only a token that works, privately, and later commands use it", async () => {
  const { farhand, home } = otherComputer();
  expect(await farhand(["login", world.url], { input: "wrong\n" })).toMatchObject(failure(/refused the token/));
  expect(await farhand(["login", `${world.url}/`], { input: `${TOKEN}\r\n` })).toMatchObject({ code: 0 });
  expect((await farhand(["machines"])).stdout).toContain("laptop");
  expect(statSync(join(home, "login.toml")).mode & 0o077).toBe(0);
});

test("a second brain on one home, a port in use and a mistyped setting each name their cause", async () => {
  const [second, port, mistyped] = await Promise.all([
    world.farhand("brain"),
    otherComputer().farhand(["brain", "--grpc", "127.0.0.1:0", "--http", `127.0.0.1:${world.ports.http}`]),
    otherComputer({ FARHAND_HTTP: "7420" }).farhand(["brain"]),
  ]);
  expect(second).toMatchObject(failure(`already running .* as process ${world.brain.pid}`));
  expect(port).toMatchObject(failure(/the port is in use.\nChoose another address with --http/));
  expect(mistyped).toMatchObject(failure(/FARHAND_HTTP can't be "7420".\nIt must be HOST:PORT/));
  expect((await world.request("GET", "/healthz")).status).toBe(200);
});

test("`config` says where each setting came from, and shows no secret", async () => {
  const { farhand, home } = otherComputer({
    FARHAND_TOKEN: "hush1",
    FARHAND_DATABASE_URL: "postgres://me:hush2@127.0.0.1/db",
    FARHAND_MODEL_URL: "http://me:hush3@127.0.0.1/v1?key=hush4",
  });
  mkdirSync(home);
  writeFileSync(join(home, "farhand.toml"), '[model]\nkey = "hush5"\n[tasks]\nat_once = 3\n');
  const { stdout, stderr } = await farhand(["config", "--json"]);
  expect(stdout + stderr).not.toContain("hush");
  expect(JSON.parse(stdout).items).toEqual(
    expect.arrayContaining([
      { name: "tasks.at_once", value: "3", from: join(home, "farhand.toml") },
      { name: "token", value: "(hidden)", from: "FARHAND_TOKEN" },
      { name: "grpc", value: "127.0.0.1:7421", from: "default" },
    ]),
  );
});

test("every command's help has an example", async () => {
  async function check(words) {
    const { stdout } = await world.farhand(...words, "--help");
    expect(stdout).toContain(`Example:\n  ${["farhand", ...words].join(" ")}`);
    const listed =
      stdout
        .split("Example:")[0]
        .replace(/^Arguments:\n.*?\n\n/ms, "")
        .match(/(?<=^ {2})(?!help)\w[\w-]*/gm) ?? [];
    return 1 + (await Promise.all(listed.map((name) => check([...words, name])))).reduce((a, b) => a + b, 0);
  }
  expect(await check([])).toBeGreaterThan(20);
});

test("`chat` with piped input prints the answers and ends", async () => {
  const talking = await startWorld({
    script: ({ news }) => ({ text: `Heard ${news.match(/apples|pears/g).join(", ")}.` }),
  });
  const chat = await talking.start(["chat"], { input: "apples\n\npears\n" }).finished;
  expect(chat).toMatchObject({ code: 0, stdout: expect.stringMatching(/Heard apples.*pears/s), stderr: "" });
});
