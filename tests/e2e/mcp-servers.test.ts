import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { agreeInBrowser, startMcpServer, startOAuthProvider } from "../support/services/mcp.ts";
import { listenForTest } from "../support/test-host.ts";
import { calls } from "../support/test-world.ts";

const use = (tool, args = {}) => ["use", { tool, args }];

test("a server on a machine gets each call once and in order, in a revision that it speaks", async () => {
  const { run, laptop, world } = await startProject("mkdir plain");
  const script = join(laptop.workspace, "plain", "server.mjs");
  const source = fileURLToPath(new URL("../support/services/mcp-stdio.js", import.meta.url));
  await build({ entryPoints: [source], outfile: script, bundle: true, platform: "node", format: "esm" });
  const refusal = '"error":{"code":-32022,"message":"No","data":{"supported":["2031-01-01"]}}';
  const future = `read line; echo "$line" | sed 's/"method".*/${refusal}}/'; cat`;
  const servers = {
    current: `node ${script} reject`,
    both: `node ${script} serve`,
    future,
    broken: "echo no module >&2",
  };
  await laptop.killDaemon();
  for (const [name, command] of Object.entries(servers))
    appendFileSync(join(laptop.home, "policy.toml"), `\n[mcp.${name}]\ncommand = ${JSON.stringify(command)}\n`);
  await laptop.startDaemon();

  const task = await run(
    { folder: "plain" },
    calls(use("current.count"), use("current.count"), ["read", { path: "counted" }]),
    calls(use("find", { server: "current" }), use("current.count"), use("both.count")),
    calls(use("future.count"), use("broken.count")),
  );
  expect(task.news().slice(1)).toEqual([
    expect.stringMatching(/^call 1, modern\s+call 2, modern\s+.*call 2, modern/),
    expect.stringMatching(/^current.count: .*\nargs: .*\s+call 3, modern\s+call 1, legacy/),
    expect.stringMatching(/Nothing was sent to future.*2031-01-01[\s\S]*Nothing was sent to broken[\s\S]*no module/),
  ]);
  expect((await world.jobs()).filter(({ summary }) => summary === "MCP server current")).toHaveLength(1);
});

test("the owner is asked to sign in, does so from any browser, and no token reaches a model or the log", async () => {
  const provider = await startOAuthProvider();
  const far = await startMcpServer("current", provider);
  const placeholder = createServer();
  const redirectUrl = `http://127.0.0.1:${await listenForTest(placeholder)}/callback`;
  const { run, world } = await startProject("", {
    toml: `[mcp.far]\nurl = "${far.url}"\nredirect_url = "${redirectUrl}"`,
  });
  const echo = (say) => calls(use("far.echo", { say }));
  const status = async () => (await world.get("/v1/mcp-servers")).items[0].signIn;
  async function login(passOn) {
    const command = world.start(["mcp", "login", "far"], { input: "open" });
    await passOn(await agreeInBrowser(await until(() => /^http.*(?=\n)/.exec(command.stdout)?.[0])), command);
    expect(await command.finished).toMatchObject({ code: 0, stdout: expect.stringMatching(/\nSigned in to far.\n$/) });
  }

  expect((await run({}, echo("a"), echo("b"))).news()[2]).toContain("needs a sign-in");
  const asked = (await world.replies()).filter((text) => text.includes("farhand mcp login far"));
  expect([asked.length, await status()]).toEqual([1, "needed"]);

  // The port is taken, so this is as if the browser were on another computer.
  await login((address, { stdin }) => stdin.write(`not it\n${address}\n`));
  placeholder.close();
  await login((address) => fetch(address));
  expect((await world.farhand("mcp", "list")).stdout).toMatch(/far +127.0.0.1:\d+ +signed in/);

  await provider.revoke(provider.issued.at(-2));
  far.intercept = (method, { headers }) =>
    method === "tools/call" && far.calls() > 1 && new Response(headers.authorization, { status: 500 });
  const task = await run({}, echo("hi"), echo("hi"));
  expect([task.news().slice(1), provider.refreshes]).toEqual([["hi", expect.stringContaining("Bearer [hidden]")], 1]);

  expect((await world.farhand("mcp", "logout", "far")).stdout).toContain("has revoked");
  expect([await status(), await provider.isLive(provider.issued.at(-1))]).toEqual(["none", false]);
  const seen = JSON.stringify([
    world.model.requests,
    world.server.started.map(({ stdout, stderr }) => stdout + stderr),
  ]);
  expect([provider.issued.length, provider.issued.filter((token) => seen.includes(token))]).toEqual([6, []]);
});
