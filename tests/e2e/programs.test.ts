import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { itemsOf } from "../support/approvals.ts";
import { useBrowser } from "../support/browser.ts";
import { gatedCommand } from "../support/gated-job.ts";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { startMcpServer } from "../support/services/mcp.ts";
import { calls } from "../support/test-world.ts";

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
    }
  },
);
