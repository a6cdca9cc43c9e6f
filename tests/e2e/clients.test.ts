import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { Farhand } from "../../clients/typescript/farhand.ts";
import { ensurePythonTools, PYTHON_TOOLS } from "../../scripts/python-tools.js";
import { startClientWorld } from "../support/client-world.ts";
import { until } from "../support/programs.ts";
import { has, sampled } from "../support/real-parts.ts";
import { startRelay } from "../support/relay.ts";
import { untilFile } from "../support/scripts.ts";
import { TOKEN } from "../support/world.ts";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
const DOCS = readFileSync(join(CHECKOUT, "docs/clients.md"), "utf8");
const examplesIn = (language) =>
  [...DOCS.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "gs"))].map(([, code]) => code);

let rig;
let world;
let farhand;

beforeAll(async () => {
  rig = await startClientWorld();
  ({ world } = rig);
  vi.stubEnv("FARHAND_HOME", world.server.home);
  farhand = new Farhand({ url: world.url, token: TOKEN });
});
afterAll(() => rig.close());

/** A failure's message has both streams. */
async function run(program, args, { cwd = world.server.root, env = world.server.env } = {}) {
  const failed = (error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`));
  return (await promisify(execFile)(program, args, { cwd, env, timeout: 170_000 }).catch(failed)).stdout;
}

const release = (name) => writeFileSync(join(rig.laptop.workspace, name), "");
const withScope = async (name, scope) => (await world.post("/v1/tokens", { name, scope })).token;

describe("TypeScript", () => {
  test("the docs' examples type-check and run in a project that has only the package, and end by themselves", async () => {
    const project = join(world.server.root, "project");
    for (const path of ["package.json", "dist/client"])
      cpSync(join(CHECKOUT, path), join(project, "node_modules/farhand", path), { recursive: true });
    writeFileSync(join(project, "example.mts"), examplesIn("ts").join("\n"));
    const mistakes = `import { Farhand } from "farhand/client";
      const task = await new Farhand().tasks.get("id");
      // @ts-expect-error
      task.state === "finished";
      // @ts-expect-error
      (await new Farhand().run("laptop", "ls")).output.toFixed();`;
    writeFileSync(join(project, "mistakes.mts"), mistakes);
    const tsc = join(CHECKOUT, "node_modules/typescript/bin/tsc");
    const flags = ["--strict", "--module", "nodenext", "--target", "es2022", "--lib", "es2022"];
    writeFileSync(join(project, "console.d.ts"), "declare const console: { log(...values: unknown[]): void };");
    await run(process.execPath, [tsc, ...flags, "example.mts", "mistakes.mts", "console.d.ts"], { cwd: project });

    const printed = await run(process.execPath, ["example.mjs"], { cwd: project });
    expect(printed).toMatch(/^0 git version .*Heard: What is.*added NOTES.md.*written.*main: Hello\n$/s);
    expect(readFileSync(join(rig.shop, "NOTES.md"), "utf8")).toBe("written\n");
  });

  test("a checkout imports it by its own name, and it holds none of the brain", async () => {
    const code = `import { Farhand } from "farhand/client"; console.log((await new Farhand().machines())[0].name);`;
    expect(await run(process.execPath, ["--input-type=module", "-e", code], { cwd: CHECKOUT })).toBe("laptop\n");
    const sources = readFileSync(join(CHECKOUT, "dist/client/farhand.js"), "utf8").match(/^\/\/ \S+\.[jt]s$/gm);
    expect(sources).toContain("// clients/typescript/farhand.ts");
    expect(sources.filter((line) => !/ (clients|common|node_modules\/(ws|smol-toml))\//.test(line))).toEqual([]);
  });

  test("a command whose answer is lost runs once, and a character may span two pieces of output", async () => {
    await fetch(`${rig.stageUrl}/lose-answer`);
    const command = "echo x >> ts; cat ts; printf '\\303'; sleep 0.1; printf '\\257'; exit 3";
    const result = await new Farhand({ url: rig.stageUrl, token: TOKEN }).run("laptop", command);
    expect(result).toMatchObject({ exitCode: 3, output: "x\nï" });
    expect((await world.jobs()).filter(({ summary }) => summary.includes(">> ts"))).toHaveLength(1);
  });

  test("a run, a message and the feed go on across a restart of the brain", async () => {
    const feed = farhand.feed();
    onTestFinished(() => feed.return());
    const entries = [];
    async function readUntil(condition) {
      while (!entries.some(condition)) entries.push((await feed.next()).value);
    }
    await readUntil(({ type }) => type === "start");
    const asking = farhand.ask("Work: await ts-go", { thread: "restart" });
    await readUntil(({ summary }) => summary?.includes("ts-go"));
    const onOutput = vi.fn();
    const running = farhand.run("laptop", `echo before; ${untilFile("ts-go")}; echo after`, { onOutput });
    await until(() => onOutput.mock.calls.length > 0);
    await rig.restart();
    release("ts-go");

    expect((await running).output).toBe("before\nafter\n");
    expect((await asking).at(-1)).toContain("All done.");
    await readUntil(({ text }) => text?.includes("All done."));
    expect(entries.map(({ cursor }) => cursor)).toEqual(entries.map((_, index) => entries[0].cursor + index));
  });

  test("a question throws, and an approval is waited for only as long as the caller allows", async () => {
    const question = await farhand.ask("Work: ask", { thread: "question" }).catch((error) => error);
    expect(question).toMatchObject({ name: "NeedsOwner", result: { waitsFor: "answer" } });
    expect(question.message).toContain("Which colour?");
    expect((await farhand.tasks.stop(question.result.tasks[0].id)).state).toBe("cancelled");

    const receipt = await farhand.send("Work: unconfined", { thread: "approval" });
    const { waitsFor, tasks } = await farhand.wait(receipt, { ownerWaitMs: 0 });
    expect(waitsFor).toBe("approval");
    const waiting = farhand.wait(receipt);
    await farhand.approvals.approve((await farhand.approvals.list({ scope: tasks[0].id }))[0].id);
    expect((await waiting).outcome).toBe("done");
  });

  test("aborting a run stops its command", async () => {
    const stop = new AbortController();
    const options = { signal: stop.signal, onOutput: () => stop.abort(new Error("Enough")) };
    await expect(farhand.run("laptop", `echo on; ${untilFile("never")}`, options)).rejects.toThrow("Enough");
    await expect.poll(async () => (await world.jobs())[0].state).toBe("stopped");
  });

  test("narrow tokens do what their scopes allow, and bad input fails at once", async () => {
    const as = (token) => new Farhand({ url: world.url, token });
    const [outsider, reader] = [as(await withScope("guest", "outsider")), as(await withScope("viewer", "read"))];
    const attachments = [await outsider.files.upload("notes.txt", "é")];
    expect(await outsider.ask("hello", { attachments })).toEqual(["Heard: hello"]);
    const [{ files }] = await outsider.messages();
    expect(new TextDecoder().decode(await outsider.files.download(files[0].id))).toBe("é");
    expect(await reader.machines()).toHaveLength(1);
    for (const client of [outsider, reader])
      await expect(client.run("laptop", "true")).rejects.toMatchObject({ status: 403, code: "forbidden" });

    await expect(as("wrong").feed().next()).rejects.toMatchObject({ status: 401 });
    await expect(farhand.tasks.get("..")).rejects.toThrow("not an id");
    expect(() => as("")).toThrow("The token is empty.");
    expect(() => new Farhand({ url: "localhost:7420" })).toThrow("must start with http");
  });
});

describe("ask --wait --json", () => {
  const ask = (text, thread, env) => world.start(["ask", text, "--wait", "--json", "--thread", thread], { env });
  async function endOf(command) {
    const { code, stdout } = await command.finished;
    const events = stdout.trimEnd().split("\n").map(JSON.parse);
    return { code, types: events.map(({ type }) => type), ...events.at(-1) };
  }

  test("prints only events, and its exit code says how the work ended", async () => {
    const [command] = examplesIn("sh").filter((code) => code.includes("--json"));
    const [, text] = /^farhand ask "(.*)" --wait --json$/m.exec(command);
    const done = await endOf(ask(text, "json-done"));
    expect(done).toMatchObject({ code: 0, type: "end", outcome: "done", tasks: [{ state: "done" }] });
    expect(done.types).toEqual(expect.arrayContaining(["sent", "message", "task", "job"]));
    expect(await endOf(ask("Work: fail", "json-fail"))).toMatchObject({ code: 2, outcome: "failed" });
    const outsider = { FARHAND_TOKEN: await withScope("script", "outsider") };
    expect(await endOf(ask("Work: ask", "json-ask", outsider))).toMatchObject({ code: 4, waitsFor: "answer" });
    expect(await endOf(ask("Hi", "main", { FARHAND_TOKEN: "wrong" }))).toMatchObject({ code: 1, types: ["error"] });

    const waiting = ask("Work: await never", "json-cancel");
    const [task] = await until(() => /task_\w+(?=.*until)/.exec(waiting.stdout));
    await farhand.tasks.stop(task);
    expect(await endOf(waiting)).toMatchObject({ code: 3, outcome: "cancelled" });
  });
});

describe.skipIf(!has("python3") || !has("pip"))("Python", () => {
  let env;
  const install = (from, target) =>
    run("pip3", ["install", "--quiet", "--no-deps", "--target", target, from], { env: process.env });

  beforeAll(async () => {
    ensurePythonTools();
    const [source, target] = [join(world.server.root, "source"), join(world.server.root, "python")];
    mkdirSync(source);
    cpSync(join(CHECKOUT, "clients/python"), join(source, "clients/python"), { recursive: true });
    const commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm all";
    await run("sh", ["-c", commit], { cwd: source });
    const [, url] = /^pip install "(git\+URL.*?)"/m.exec(DOCS);
    await install(url.replace("URL", pathToFileURL(source).href), target);
    for (const folder of sampled([], [join(source, "clients/python")])) await install(folder, `${target}-again`);
    env = { ...world.server.env, PYTHONPATH: `${target}:${PYTHON_TOOLS}` };
  });

  test("the docs' examples run", async () => {
    const printed = await run("python3", ["-c", examplesIn("python").join("\n")], { env });
    expect(printed).toMatch(/^0 git version .*Heard: What is.*added TODO.md.*written.*main: Hello\n$/s);
  });

  test("its own tests pass, installed from a git URL", async () => {
    const dead = await startRelay(0);
    onTestFinished(dead.close);
    const given = {
      TEST_STAGE: rig.stageUrl,
      TEST_WORKSPACE: rig.laptop.workspace,
      TEST_DEAD_URL: `http://127.0.0.1:${dead.port}`,
    };
    const tests = `python3 -B -W error -m unittest discover -s "${CHECKOUT}clients/python/tests" 2>&1`;
    expect(await run("sh", ["-c", tests], { env: { ...env, ...given } })).toMatch(/Ran [1-9]\d* tests.*\n\nOK\n$/);
  });
});
