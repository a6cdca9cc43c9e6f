import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import { SMTPServer } from "smtp-server";
import { describe, expect, onTestFinished, test } from "vitest";
import { makeComputer, until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { has } from "../support/real-parts.ts";
import { startScriptedModel } from "../support/scripted-model.ts";
import { routerDoes } from "../support/scripts.ts";
import { FEISHU_ENV, startFeishu } from "../support/services/feishu.ts";
import { GITHUB_ENV, githubToml, startGitHub } from "../support/services/github.ts";
import { MAIL_ENV, startMail } from "../support/services/mail.ts";
import { GENERAL, SLACK_ENV, startSlack } from "../support/services/slack.ts";
import { HOST_CERTIFICATE, HOST_KEY, listenForTest, startHost } from "../support/test-host.ts";
import { calls, startWorld } from "../support/test-world.ts";
import { startOfficeProxy } from "../support/web-servers.ts";
import { TOKEN } from "../support/world.ts";

const CERTIFIED = { cert: HOST_CERTIFICATE, key: HOST_KEY };
const echo = routerDoes(({ thread }) => [["reply", { thread, text: "Heard." }]]);

/** A proxy, and a network behind it whose one name, api.test, resolves nowhere else. */
async function startOffice() {
  const routes = {};
  const proxy = await startOfficeProxy(routes);
  const computer = makeComputer();
  onTestFinished(() => computer.close());
  const ca = join(computer.root, "company.pem");
  writeFileSync(ca, HOST_CERTIFICATE);

  /** Each of these gives the HOST:PORT by which a loopback port is known behind the proxy. */
  function plain(port) {
    routes[`api.test:${port}`] = () => port;
    return `api.test:${port}`;
  }
  async function secured(port) {
    const pass = (client) => pipeline(client, connect(port, "127.0.0.1"), client, () => {});
    return plain(await listenForTest(createServer(CERTIFIED, pass)));
  }
  async function moved(text, scheme) {
    const [found, port] = new RegExp(`${scheme}://127.0.0.1:(\\d+)`).exec(text) ?? [];
    return found ? text.replace(found, `${scheme}s://${await secured(Number(port))}`) : text;
  }
  /** Moves a chat service behind the proxy, with the socket whose address it gives out. */
  async function withSocket(toml) {
    const [origin] = /http:\/\/127.0.0.1:\d+/.exec(toml);
    const { port } = await startHost(async ({ method, url, body, headers }, response) => {
      const { authorization = "", "content-type": type = "" } = headers;
      const init = {
        method,
        body: body.length > 0 ? body : undefined,
        headers: { authorization, "content-type": type },
      };
      const text = await moved(await (await fetch(origin + url, init)).text(), "ws");
      response.setHeader("content-type", "application/json").end(text);
    });
    return toml.replace(origin, `https://${plain(port)}`);
  }
  const farhand = (env, ...args) =>
    computer.start("farhand", args, { env: { NODE_EXTRA_CA_CERTS: ca, ...env } }).finished;
  return { proxy, ca, plain, secured, moved, withSocket, farhand };
}

describe.skipIf(!has("tinyproxy") || !has("dovecot"))("behind an office proxy", () => {
  test("the brain reaches its model and every source, sockets included", async () => {
    const office = await startOffice();
    const [github, slack, feishu, mail] = await Promise.all([startGitHub(), startSlack(), startFeishu(), startMail()]);
    const model = await startScriptedModel(echo);
    onTestFinished(() => model.close());
    const smtp = new SMTPServer({
      ...CERTIFIED,
      disableReverseLookup: true,
      onAuth: (_, __, done) => done(null, { user: 1 }),
    });
    const withStartTls = `smtp://${office.plain(await listenForTest(smtp.on("error", () => {}).server))}`;
    const toml = [
      githubToml(await office.moved(github.url, "http")),
      await office.withSocket(slack.toml),
      await office.withSocket(feishu.toml),
      (await office.moved(mail.toml, "imap")).replace(/smtp:\/\/[\d.:]+/, withStartTls),
    ].join("\n");
    const env = {
      ...{ ...GITHUB_ENV, ...SLACK_ENV, ...FEISHU_ENV, ...MAIL_ENV },
      ...{ FARHAND_MODEL_API: "openai", FARHAND_MODEL_URL: await office.moved(model.url, "http") },
      ...{ https_proxy: office.proxy.url, NODE_EXTRA_CA_CERTS: office.ca },
    };
    const world = await startWorld({ toml, env });

    const { ts } = await slack.say("alice", GENERAL, `<@${slack.ids.agent}> hello`);
    await feishu.say("ou_alice", "om_1", { text: "@_user_1 hello" });
    await until(async () => feishu.posts.length > 0 && (await slack.posts(GENERAL, ts)).length > 0);
    const { stdout, code } = await world.farhand("source", "check");
    expect(stdout.match(/^\w+(?= +ok)/gm)).toEqual(["github", "slack", "feishu", "mail"]);
    expect(code).toBe(0);

    const refused = await world.start(["source", "check"], {
      env: { https_proxy: office.proxy.url.replace("me:", "you:") },
    }).finished;
    expect(refused.stdout.match(/^\w+(?= .*the proxy at)/gm)).toEqual(["github", "slack", "feishu", "mail"]);
    expect(refused.stdout + refused.stderr + world.brain.stderr).not.toContain("hunter2");
  });

  test("a brain and a model on loopback need no NO_PROXY, and a client elsewhere calls and listens through the proxy", async () => {
    const office = await startOffice();
    const { url, asked } = office.proxy;
    const world = await startWorld({ script: echo, env: { HTTPS_PROXY: url, HTTP_PROXY: url } });
    expect((await world.farhand("ask", "--wait", "hello")).stdout).toBe("Heard.\n");
    expect(asked).toEqual([]);

    const remote = { FARHAND_URL: await office.moved(world.url, "http"), FARHAND_TOKEN: TOKEN };
    expect((await office.farhand({ ...remote, HTTPS_PROXY: url }, "ask", "--wait", "hello")).stdout).toBe("Heard.\n");
    const refused = await office.farhand({ ...remote, HTTPS_PROXY: url.replace("me:hunter2@", "") }, "tasks");
    expect(refused.stderr).toMatch(/the proxy at 127.0.0.1:\d+ failed: it wants a user and password/);
  });

  test.skipIf(!process.env.THOROUGH)("a Worker reaches a remote MCP server", async () => {
    const office = await startOffice();
    const { port } = await startHost(async ({ method, headers, body }, response) => {
      const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
      const server = new McpServer({ name: "far", version: "1" });
      server.registerTool("greet", {}, () => ({ content: [{ type: "text", text: "Hello from afar." }] }));
      await server.connect(transport);
      const answer =
        method === "POST"
          ? await transport.handleRequest(new Request("https://api.test", { method, headers, body }))
          : new Response("", { status: 405 });
      response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
    });
    const toml = `[mcp.far]\nurl = "https://${office.plain(port)}/mcp"`;
    const env = { HTTPS_PROXY: office.proxy.url, NODE_EXTRA_CA_CERTS: office.ca };
    const { begin } = await startProject("", { toml, env });
    const task = await (await begin({}, calls(["use", { tool: "far.greet", args: {} }]))).ended();
    expect(task.news()[1]).toBe("Hello from afar.");
  });

  test("an alert goes by HTTP_PROXY or HTTPS_PROXY, as its scheme says", async () => {
    const office = await startOffice();
    const hook = await startHost(undefined, { tls: false });
    const alert = (FARHAND_WATCHDOG_WEBHOOK, env) =>
      office.farhand({ FARHAND_WATCHDOG_WEBHOOK, ...env }, "watchdog", "test-alert");
    const inTheClear = `http://${office.plain(hook.port)}/a`;
    await alert(inTheClear, { HTTP_PROXY: office.proxy.url.replace("http://", "") });
    await alert(`https://${await office.secured(hook.port)}/b`, { HTTPS_PROXY: office.proxy.url });
    expect(hook.seen.map(({ url }) => url)).toEqual(["/a", "/b"]);
    expect(office.proxy.asked[0]).toBe(inTheClear);
  });
});
