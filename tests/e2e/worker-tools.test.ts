import { randomBytes, randomUUID } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer as referenceServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import { getEncoding } from "js-tiktoken";
import { describe, expect, onTestFinished, test } from "vitest";
import { fillDiskFor } from "../support/full-disk.ts";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { sampled } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, start } from "../support/scripts.ts";
import { listenForTest, startHost } from "../support/test-host.ts";
import { setSecret } from "../support/test-secrets.ts";
import { calls } from "../support/test-world.ts";

const MODULES = fileURLToPath(new URL("../../node_modules", import.meta.url));
const use = (tool, args = {}) => calls(["use", { tool, args }]);
const tokensOf = ({ body }) => getEncoding("o200k_base").encode(JSON.stringify([body.messages, body.tools])).length;

async function declareServers({ laptop, world }, text) {
  await laptop.killDaemon();
  appendFileSync(join(laptop.home, "policy.toml"), text);
  await laptop.startDaemon();
  expect(await world.isOnline("laptop")).toBe(true);
}

test.each(sampled(["anthropic"], ["openai", "anthropic", "deepseek"]))(
  "an image reaches a model that takes them, whole (%s)",
  async (api) => {
    const { run, laptop } = await startProject("echo text > fake.png; head -c 4000000 /dev/zero > huge.png", { api });
    const png = Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), randomBytes(300_000)]);
    writeFileSync(join(laptop.workspace, "shot.png"), png);
    const isShown = ({ body }) => JSON.stringify(body).includes(png.toString("base64"));
    const task = await run(
      {},
      calls(...["shot", "fake", "huge"].map((name) => ["read", { path: `${name}.png` }])),
      (request) => (isShown(request) ? { status: 400, text: "Could not process image" } : done()),
    );
    expect(task.requests().map(isShown)).toEqual(api === "deepseek" ? [false, false] : [false, true, false]);
    expect(task.news().at(-1)).toMatch(/no PNG[\s\S]*has 4000000 bytes[\s\S]*Your model can't see it/);
    expect((await task.view()).state).toBe("done");
  },
);

test("a file handed to the owner arrives byte for byte, and overwrites nothing", async () => {
  const { run, world, laptop } = await startProject("head -c 3000000 /dev/urandom > 'résumé (1).bin'");
  await run({}, use("send", { path: "résumé (1).bin" }));
  const id = /file get (\w+)/.exec((await world.replies()).join())[1];
  expect((await world.farhand("file", "get", id)).stdout).toBe("Saved résumé (1).bin.\n");
  const [sent, saved] = [laptop, world.server].map(({ workspace }) => readFileSync(join(workspace, "résumé (1).bin")));
  expect(saved.equals(sent)).toBe(true);
  expect((await world.farhand("file", "get", id)).stderr).toContain("it exists");
  expect((await world.farhand("files")).stdout).toContain("3000000");
});

describe.skipIf(!canSandbox)("in the sandbox", () => {
  test("a page's main content comes as Markdown in pages, from hosts that the machine allows and no others", async () => {
    const article = `<h2>Café</h2><pre><code class="language-sh">ls &lt;x</code></pre>${"<p>Some words of the story.".repeat(900)}`;
    const page = `<title>Guide</title><script>track()</script><nav><a href="/">Menu</a></nav><main>${article}<p>Read <a href="next">on</a>.`;
    const closed = await startHost(undefined, { tls: false });
    const moves = { "/away": `http://localhost:${closed.port}/`, "/a'$(id)[1]": "/docs/guide" };
    const host = await startHost(
      ({ url }, response) =>
        moves[url]
          ? response.writeHead(302, { location: moves[url] }).end()
          : response
              .writeHead(200, { "content-type": "text/html; charset=iso-8859-1" })
              .end(Buffer.from(page, "latin1")),
      { tls: false },
    );
    const { run, laptop } = await startProject();
    await laptop.cli("allow", `localhost:${host.port}`);
    const site = `http://localhost:${host.port}`;
    const url = `${site}/a'$(id)[1]`;
    const calls = [{ url }, { url, page: 2 }, { url: `${site}/away` }, { url: "file:///etc/passwd" }];
    const task = await run({}, ...[...calls, { url, whole: true }].map((args) => use("fetch", args)));
    const [, first, second, away, file, whole] = task.news();
    expect(first).toMatch(/^\[Status 200.*\]\n# Guide\n\n## Café\n\n```sh\nls <x\n```\n\nSome[\s\S]*\[Page 1 of 2/);
    expect(second).toContain(`Read [on](${site}/docs/next).\n[Page 2 of 2.]`);
    expect(whole).toContain(`[Menu](${site}/)`);
    expect(host.seen.slice(0, 3).map(({ url }) => url)).toEqual(["/a'$(id)[1]", "/docs/guide", "/away"]);
    expect(away).toMatch(/Status 40[37]|Status 50[23]/);
    expect(closed.seen).toEqual([]);
    expect(file).toContain("Wrong arguments for fetch");
  });

  test.runIf(existsSync("/dev/full"))("a page that a full disk cut short says so", async () => {
    const host = await startHost((_request, response) => response.end("The whole page."), { tls: false });
    const { begin, laptop, world } = await startProject();
    await laptop.cli("allow", `localhost:${host.port}`);
    const url = `http://localhost:${host.port}/`;
    const task = await begin({}, () => {
      laptop.relay.freeze();
      return use("fetch", { url });
    });
    const { id } = await until(async () =>
      (await world.get("/v1/jobs")).items.find((job) => job.summary.includes(url)),
    );
    fillDiskFor(laptop, id);
    laptop.relay.restore();
    await task.ended();
    expect(task.news()[1]).toMatch(/bytes of output couldn't be stored.*ENOSPC/);
  });

  test.runIf(process.env.THOROUGH)(
    "the MCP project's reference server runs on the machine, once a task, with a placeholder for its secret",
    async () => {
      const project = await startProject("git init -q shop");
      const { run, laptop, world } = project;
      const plain = await run({ folder: "shop" });
      expect(tokensOf(plain.requests()[0])).toBeLessThanOrEqual(1500);
      await setSecret(laptop, "real_value_1234567890", "API_KEY", "--host", "api.example.invalid", "--store", "file");
      await laptop.cli("workspace", "add", MODULES);
      const command = `node '${MODULES}/@modelcontextprotocol/server-everything/dist/index.js' stdio`;
      const more = Array.from({ length: 48 }, (_, index) => `[mcp.another-server-${index}]\ncommand = "true"\n`);
      await declareServers(
        project,
        `\n[mcp.all]\ncommand = "${command}"\nsecrets = ["API_KEY"]\n[mcp.broken]\ncommand = "echo no module >&2; exit 3"\n${more.join("")}`,
      );

      const task = await run(
        { folder: "shop" },
        calls(
          ["use", { tool: "find", args: { server: "all" } }],
          ["use", { tool: "find", args: { server: "all", search: "get-sum" } }],
        ),
        use("all.get-sum", { a: 2, b: 40 }),
        use("all.get-env"),
        use("all.echo", { message: `${"é".repeat(100_000)} end` }),
        use("all.get-tiny-image"),
        use("all.absent"),
        use("broken.anything"),
      );
      const news = task.news();
      expect(tokensOf(task.requests()[0]) - tokensOf(plain.requests()[0])).toBeLessThan(200);
      expect(news[1]).toMatch(/all.echo: [\s\S]*all.get-sum: .*\nargs: {.*"required":\["a","b"\]/);
      expect(news[2]).toContain("42");
      expect(news[3]).toMatch(/"API_KEY": "farhand_placeholder_/);
      expect(news[4]).toMatch(/ééé end$/);
      expect(JSON.stringify(task.requests()[5].body)).toContain("data:image/png;base64,iVBOR");
      expect(news[6]).toContain("not found");
      expect(news[7]).toMatch(/no module|ended before it replied/);
      const servers = async () => (await world.jobs()).filter(({ summary }) => summary === "MCP server all");
      await expect.poll(servers).toMatchObject([{ state: "stopped" }]);
    },
  );

  test("a preset chooses the prompt, tools, model and profile, or hands the task to another agent", async () => {
    const toml = `[presets.poet]\ndescription = "verse"\nprompt = "Rhyme."\ntools = ["read"]\nmodel = "big"
[presets.other]\ncommand = 'printf %s "$FARHAND_BRIEF" > brief.txt; echo I did it'`;
    const { run, world, tell } = await startProject("git init -q shop", { toml });
    const [poet] = (await run({ preset: "poet" })).requests();
    expect(poet).toMatchObject({ model: "big", tools: ["read", "report"], prompt: expect.stringMatching(/Rhyme\.$/) });
    expect(world.model.requests[0].news).toMatch(/Presets: standard, minimal .*poet \(verse\), other/);
    expect((await run({ preset: "minimal" })).requests()[0].tools).toEqual(["start", "stop", "edit", "report"]);

    const review = await run(
      { preset: "review", folder: "shop" },
      start("mkdir .pytest_cache && touch x"),
      start("true", { profile: "full" }),
    );
    expect(review.news().slice(1)).toEqual([
      expect.stringContaining("exited with code 0"),
      expect.stringContaining("keeps to the profile"),
    ]);

    expect((await review.view()).changes).toBeUndefined();

    const other = await run({ preset: "other", folder: "shop", brief: "it's $(touch x) `id`" });
    expect(await other.view()).toMatchObject({ state: "done", note: expect.stringContaining("I did it") });
    await world.outcome(await tell("steer", { task: (await other.view()).id, text: "Again." }));
    expect((await other.cli("diff")).stdout).toMatch(/\+it's \$\(touch x\) `id`\n[\s\S]*\+Again\./);
    expect((await other.view()).changes.summary).toMatch(/^1 file/);
    expect(other.requests()).toEqual([]);
  });
});

test("a remote MCP server gets its token, never hands it to the model, and is never called twice", async () => {
  const sessions = new Map();
  let slowCalls = 0;
  const port = await listenForTest(
    createServer(async (request, response) => {
      if (request.headers.authorization !== "Bearer remote-token") return response.writeHead(401).end();
      let transport = sessions.get(request.headers["mcp-session-id"]);
      if (!transport) {
        const { server, cleanup } = referenceServer();
        transport = new StreamableHTTPServerTransport({
          sessionIdGenerator: randomUUID,
          onsessioninitialized: (id) => void sessions.set(id, transport),
        });
        transport.onmessage = (message) =>
          (slowCalls += Number(message.params?.name === "trigger-long-running-operation"));
        onTestFinished(() => server.close().then(() => cleanup()));
        await server.connect(transport);
      }
      await transport.handleRequest(request, response);
    }),
  );
  const toml = `[mcp.far]\nurl = "http://127.0.0.1:${port}/mcp"\ntoken_env = "FAR_TOKEN"`;
  const { begin, world } = await startProject("", { toml, env: { FAR_TOKEN: "remote-token" } });
  const task = await begin(
    {},
    use("find", { search: "echo" }),
    use("far.echo", { message: "remote-token" }),
    use("far.trigger-long-running-operation", { duration: 60, steps: 1 }),
  );
  await until(() => slowCalls > 0);
  await world.killBrain();
  await world.startBrain();
  await task.ended();
  expect(task.news().slice(1)).toEqual([
    expect.stringMatching(/^far.echo: .*\nargs: /),
    "Echo: [hidden]",
    expect.stringContaining("may or may not have taken effect"),
  ]);
  expect(slowCalls).toBe(1);
});
