import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { itemsOf } from "../support/approvals.ts";
import { useBrowser } from "../support/browser.ts";
import { gatedCommand } from "../support/gated-job.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { has } from "../support/real-parts.ts";
import { balance } from "../support/replicas.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, plainRouter } from "../support/scripts.ts";
import { startMcpServer } from "../support/services/mcp.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

const EVERYTHING = fileURLToPath(
  new URL("../../node_modules/@modelcontextprotocol/server-everything/dist/transports/stdio.js", import.meta.url),
);

const openPage = useBrowser();

test.skipIf(!canSandbox)(
  "a program uses files, commands and MCP servers, waits for an approval, and outlives kill -9",
  async () => {
    const far = await startMcpServer("current");
    const { begin, laptop, world } = await startProject("mkdir plain; seq 2500 > plain/long", {
      toml: `[mcp.far]\nurl = "${far.url}"`,
    });
    const server = join(laptop.workspace, "plain", "server.mjs");
    const banner = { js: 'import{createRequire as at}from"node:module";const require=at(import.meta.url);' };
    await build({ entryPoints: [EVERYTHING], outfile: server, bundle: true, platform: "node", format: "esm", banner });
    appendFileSync(join(laptop.home, "policy.toml"), `\n[mcp.near]\ncommand = "node ${server}"\n`);
    await laptop.killDaemon();
    await laptop.startDaemon();

    const slow = gatedCommand({ workspace: join(laptop.workspace, "plain") });
    const code = `
    const seen: Record<string, unknown> = {};
    const long = await tools.read({ path: "long" });
    await tools.write({ path: "copy", content: long });
    seen.same = (await tools.start({ command: "cmp long copy" })).exitCode;
    seen.lines = (await tools.start({ command: "seq 50000; exit 3" })).output.split("\\n").length;
    const { job } = await tools.start({ command: "echo up; sleep 600", until: "up" });
    seen.stopped = /was stopped/.test(await tools.stop({ job }));
    seen.types = await tools.find({ server: "near", search: "get-structured-content" });
    const weather = await tools.near["get-structured-content"]({ location: "Chicago" });
    seen.weather = typeof weather.temperature;
    seen.echo = await tools["far.echo"]({ say: "hello" });
    seen.slow = (await tools.start({ command: ${JSON.stringify(slow.line)} })).exitCode;
    seen.denied = await tools.start({ command: "touch denied", profile: "full" }).catch(({ message }) => /was denied/.test(message));
    return seen;`;
    const task = await begin({ folder: "plain", preset: "code" }, calls(["run", { code }]));

    await until(() => slow.runs() === 1);
    await world.killBrain();
    await slow.finish();
    await world.startBrain();
    const [approval] = await until(
      async () => (await task.view()).state === "waiting_user" && itemsOf(laptop, "approvals"),
    );
    await laptop.cli("deny", approval.id);
    await task.ended();

    expect(task.news()).toHaveLength(2);
    expect(JSON.parse(/^\{.*/m.exec(task.news()[1])[0])).toEqual({
      ...{ same: 0, lines: 50_001, stopped: true, weather: "number", echo: "hello", slow: 7, denied: true },
      types: expect.stringMatching(
        /"near.get-structured-content"\(args: \{.*location: "New York" \| .*\): Promise<\{.*temperature: number/,
      ),
    });
    expect([slow.runs(), readFileSync(join(laptop.workspace, "plain", "copy"), "utf8").length]).toEqual([1, 11_393]);
    const { stdout } = await world.farhand("session", "show", (await task.view()).id, "--last", "100");
    expect(stdout).toMatch(
      /^ {4}\d+ {2}program_\w+ call 5 → start \{"command":"cmp long copy"\}\n.* call 5 ← \{"exitCode":0/m,
    );

    for (const screen of process.env.THOROUGH && has("chromium") ? ["desktop", "phone"] : []) {
      const { page, signIn, see, inspect } = await openPage(world, screen);
      await signIn();
      await see("work0");
      await page.goto(`${world.url}/#/trajectory/${(await task.view()).id}?event=7`);
      await see("Result of call 1 of program_");
      expect(await page.locator(".of-program").first().textContent()).toMatch(/^call 1 · 6.*read/);
      await inspect("program");
      await page.goto(`${world.url}/#/tasks/${(await task.view()).id}`);
      await page.locator(".story .of-program summary").first().waitFor();
      await inspect("program-story");
    }
  },
);

test.skipIf(!process.env.THOROUGH || !canSandbox || !has("postgres"))(
  "a program goes on at another replica each time that the one running it is killed",
  { timeout: 400_000 },
  async () => {
    const code = `for (let n = 0; n < 12; n++)
      await tools.start({ command: "echo " + n + " " + Math.random() + " >> ledger; until [ -e go" + (n >> 2) + " ]; do sleep 0.05; done" });
      return "all twelve";`;
    const script = (request) =>
      request.role === "router"
        ? plainRouter(request, { preset: "code" })
        : request.turn === 0
          ? calls(["run", { code }])
          : done(request.news);
    const postgres = await startPostgres();
    const world = await makeWorld({ script, env: { FARHAND_DATABASE_URL: await postgres.createDatabase() } });
    onTestFinished(() => world.close().finally(postgres.stop));
    const { add } = balance(world);
    const replicas = [await add().start(), await add().start()];
    const { workspace } = await world.addMachine();
    const ledger = () =>
      existsSync(join(workspace, "ledger")) ? readFileSync(join(workspace, "ledger"), "utf8").match(/^\d+/gm) : [];
    const message = await world.say("count");

    for (const round of [0, 1, 2]) {
      await until(() => ledger()?.length > 4 * round);
      // The oldest replica leads.
      await replicas.shift().kill();
      writeFileSync(join(workspace, `go${round}`), "");
      replicas.push(await add().start());
    }
    expect(await world.outcome(message)).toBe("settled");
    expect([ledger().join(), (await world.tasks())[0].note]).toEqual([
      "0,1,2,3,4,5,6,7,8,9,10,11",
      expect.stringContaining("all twelve"),
    ]);
  },
);
