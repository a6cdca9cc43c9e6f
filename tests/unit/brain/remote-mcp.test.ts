import { EventEmitter, once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { callRemote } from "../../../brain/calls/mcp/remote-call.ts";
import { beginSignIn, finishSignIn, signOut } from "../../../brain/calls/mcp/sign-in.ts";
import { changeSignIn, readSignIn } from "../../../brain/calls/mcp/sign-in-state.ts";
import { revokeAgain } from "../../../brain/cli/commands/restored-access.ts";
import { loadAuthority } from "../../../brain/machines/authority.ts";
import { parseTables, remoteServers } from "../../../brain/settings/tables.ts";
import { openStore } from "../../../brain/store/store.ts";
import { makeRig } from "../../support/agent-rig.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";
import { agreeInBrowser, startMcpServer, startOAuthProvider } from "../../support/services/mcp.ts";

const HOUR = 3_600_000;
const configure = (table) => remoteServers(parseTables({ mcp: { far: table } }, "farhand.toml")).get("far");

async function setUp(generation, provider = undefined, postgresUrl = undefined) {
  const rig = await makeRig(() => {}, { postgresUrl });
  onTestFinished(() => rig.close());
  const far = await startMcpServer(generation, provider);
  const server = configure({ url: far.url });
  const send = (request, store = rig.store, to = server) =>
    callRemote(store, to, request, new AbortController().signal);
  const call = (name, args = {}, ...rest) => send({ method: "tools/call", params: { name, arguments: args } }, ...rest);
  const browse = async (options) => agreeInBrowser((await beginSignIn(rig.store, server)).url, options);
  return {
    ...{ rig, store: rig.store, far, provider, server, call, browse },
    list: (search = "") => send({ method: "tools/list", params: {}, search }),
    echo: async (...rest) => (await call("echo", { say: "hi" }, ...rest)).text,
    signIn: async () => finishSignIn(rig.store, server, await browse()),
    tokens: async () => (await readSignIn(rig.store.db, server)).tokens,
  };
}

async function signedIn(postgresUrl = undefined) {
  const world = await setUp("current", await startOAuthProvider(), postgresUrl);
  await world.signIn();
  return world;
}

describe("revisions", () => {
  test.each([
    ["older", ["server/discover", "initialize", "notifications/initialized", "tools/call"]],
    ["current", ["server/discover", "tools/list", "tools/call"]],
    ["both", ["server/discover", "tools/list", "tools/call"]],
  ])("a server of the generation %s is called once, in its own revision", async (generation, methods) => {
    const { far, echo, list } = await setUp(generation);
    expect([await echo(), far.methods()]).toEqual(["hi", methods]);
    expect((await list("echo")).text).toMatch(/^far.echo: \nargs: .*"say"/);
  });

  test("an older server that answers the probe with a 500 gets the handshake", async () => {
    const { far, echo } = await setUp("older");
    far.intercept = (method) => method === "server/discover" && new Response("", { status: 500 });
    expect([await echo(), far.calls()]).toEqual(["hi", 1]);
  });

  test("an argument that the server wants in a header is there the first time", async () => {
    const { far, call } = await setUp("current");
    expect([(await call("deploy", { region: "eu" })).text, far.calls()]).toEqual(["Deployed to eu", 1]);
    expect(far.seen.at(-1).headers["mcp-param-region"]).toBe("eu");
  });

  test("a call that the server wants again with input is reported as unfinished", async () => {
    const { far, call } = await setUp("current");
    expect(await call("resume")).toEqual({ isError: true, text: expect.stringContaining("the call is unfinished") });
    expect(far.calls()).toBe(1);
  });

  test("a call that outlives its token keeps its result, though the answer to the server's ping is refused", async () => {
    const { far, echo } = await setUp("older");
    const event = (message) => Buffer.from(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
    const refusalSent = new EventEmitter();
    async function* pingThenAnswer(id) {
      const refused = once(refusalSent, "sent");
      yield event({ id: "ping", method: "ping" });
      await refused;
      yield event({ id, result: { content: [{ type: "text", text: "Deployed." }] } });
    }
    far.intercept = (method, { body }) => {
      const headers = { "content-type": "text/event-stream" };
      if (method === "tools/call") return new Response(pingThenAnswer(JSON.parse(body).id), { headers });
      if (method || body.length === 0) return undefined;
      setImmediate(() => refusalSent.emit("sent"));
      return far.challenge(401, 'error="invalid_token"');
    };
    expect(await echo()).toBe("Deployed.");
  });

  const mismatch = ({ body }) => ({
    jsonrpc: "2.0",
    id: JSON.parse(body).id,
    error: { code: -32020, message: "Header" },
  });
  test.each([
    ["a 500", () => new Response("Oops", { status: 500 }), /Oops\n.*may or may not/],
    ["a lost session", () => new Response("Gone", { status: 404 }), /Gone/],
    ["a redirect", () => new Response(null, { status: 307, headers: { location: "/mcp" } }), /it redirects/],
    ["a header mismatch", (request) => Response.json(mismatch(request), { status: 400 }), /Header/],
    ["too much", () => Response.json("x".repeat(9 * 2 ** 20)), /over 8 MiB/],
    [
      "a stream with no reply",
      () => new Response(":\n\n", { headers: { "content-type": "text/event-stream" } }),
      /hung up.*\n.*may or may not/,
    ],
  ])("a call that gets %s isn't sent again", async (_what, answer, said) => {
    for (const generation of ["older", "current"]) {
      const { far, echo } = await setUp(generation);
      far.intercept = (method, request) => method === "tools/call" && answer(request);
      expect([await echo(), far.calls()]).toEqual([expect.stringMatching(said), 1]);
    }
  });
});

describe("OAuth", () => {
  test.each(["older", "current"])(
    "a server of the generation %s works from sign-in to sign-out",
    async (generation) => {
      const { store, server, far, provider, call, echo, signIn, tokens } = await setUp(
        generation,
        await startOAuthProvider(),
      );
      expect(await call("echo")).toMatchObject({
        text: expect.stringContaining("farhand mcp login far"),
        challenge: {},
      });
      expect([await signIn(), await echo(), far.calls()]).toEqual([true, "hi", 1]);

      const { access, refresh } = await tokens();
      expect((await call("echo", { say: `${access} ${refresh}` })).text).toBe("[hidden] [hidden]");
      expect((await call("echo", { say: "x".repeat(199_980) + access })).text).toMatch(/x\[hidden\]$/);
      far.intercept = (_method, { headers }) => new Response(headers.authorization, { status: 500 });
      expect(await echo()).toContain("Bearer [hidden]");
      far.intercept = () => undefined;

      expect(await signOut(store, "far", server)).toEqual({ wasSignedIn: true, revoked: true });
      expect([await provider.isLive(refresh), await echo()]).toEqual([
        false,
        expect.stringContaining("needs a sign-in"),
      ]);
      expect(far.seen.at(-1).headers.authorization).toBeUndefined();
    },
  );

  test("a configured client signs in with its secret, which isn't stored and goes to no other provider", async () => {
    const client = {
      client_id: "mine",
      client_secret: "s3cret-value",
      grant_types: ["authorization_code", "refresh_token"],
    };
    const clients = [{ ...client, redirect_uris: ["http://127.0.0.1:7422/callback"] }];
    const provider = await startOAuthProvider({ clients, registration: false });
    const { rig, store, server, far, echo, signIn } = await setUp("current", provider);
    await expect(signIn()).rejects.toThrow(/register themselves.\n.*127.0.0.1:7422\/callback, and set client_id/);
    Object.assign(server.oauth, { clientId: "mine", clientSecret: "s3cret-value" });
    await signIn();
    rig.clock.now += HOUR;
    expect([await echo(), provider.refreshes]).toEqual(["hi", 1]);
    expect(JSON.stringify(await readSignIn(store.db, server))).not.toContain("s3cret");

    const other = await startOAuthProvider();
    far.intercept = (_method, { url }) =>
      url === "/about" && Response.json({ resource: far.url, authorization_servers: [other.issuer] });
    await expect(signIn()).rejects.toThrow(`it now names ${other.issuer}`);
    rig.clock.now += HOUR;
    expect([await echo(), provider.refreshes, other.refreshes]).toEqual(["hi", 2, 0]);
    expect(await signOut(store, "far", server)).toMatchObject({ revoked: true });
  });

  test.skipIf(!has("postgres"))(
    "replicas that find a token expired together spend its refresh token once",
    async () => {
      const postgres = await startPostgres();
      onTestFinished(() => postgres.stop());
      const url = await postgres.createDatabase();
      const { rig, provider, echo, far } = await signedIn(url);
      const replica = await openStore({ engine: "postgres", url }, () => rig.clock.now);
      onTestFinished(() => replica.close());
      for (const round of [1, 2]) {
        rig.clock.now += HOUR;
        const answers = await Promise.all([rig.store, replica, rig.store, replica].map((store) => echo(store)));
        expect([answers, provider.refreshes, far.calls()]).toEqual([Array(4).fill("hi"), round, 4 * round]);
      }
    },
  );

  test("the lease of a replica that died is waited out", async () => {
    const { rig, store, server, echo } = await signedIn();
    rig.clock.now += HOUR;
    await store.transact((tx) => changeSignIn(tx, server, { refreshingUntil: tx.now + 60_000 }));
    const answer = echo();
    await new Promise(setImmediate);
    rig.clock.now += 60_000;
    expect(await answer).toBe("hi");
  });

  test("a refused token is refreshed, and the call is sent only if it hadn't been", async () => {
    const { far, provider, echo, tokens } = await signedIn();
    await provider.revoke((await tokens()).access);
    expect([await echo(), far.calls(), provider.refreshes]).toEqual(["hi", 1, 1]);
    far.intercept = (method) => method === "tools/call" && far.challenge(401, 'error="invalid_token"');
    expect([await echo(), far.calls(), provider.refreshes]).toEqual([expect.stringContaining("wasn't repeated"), 2, 2]);
  });

  test("a provider's outage costs no sign-in, and a revoked sign-in asks for a new one", async () => {
    const { rig, provider, echo, call, tokens } = await signedIn();
    const { refresh } = await tokens();
    provider.intercept = (context) => Object.assign(context, { status: 503, body: `Can't use ${refresh}` });
    rig.clock.now += HOUR - 30_000;
    expect(await echo()).toBe("hi");
    rig.clock.now += HOUR;
    expect(await echo()).toMatch(/can't be refreshed for now at \S+: it answered server_error$/);
    provider.intercept = (_context, next) => next();
    expect(await echo()).toBe("hi");

    await provider.revoke((await tokens()).refresh);
    rig.clock.now += HOUR;
    expect([(await call("echo")).challenge, await tokens()]).toEqual([expect.anything(), undefined]);
  });

  test("a restore drops the backup's tokens", async () => {
    const { store, echo } = await signedIn();
    await loadAuthority(store);
    await store.transact((tx) => revokeAgain(tx, undefined));
    expect(await echo()).toContain("needs a sign-in");
  });

  test("a sign-out during a refresh stays a sign-out", async () => {
    const { rig, store, server, provider, echo, tokens } = await signedIn();
    provider.intercept = async (context, next) => {
      await next();
      if (context.path === "/token") await signOut(store, "far", server);
    };
    rig.clock.now += HOUR;
    expect([await echo(), await tokens()]).toEqual([expect.stringContaining("needs a sign-in"), undefined]);
  });

  test("a call that needs another scope isn't repeated, and the next sign-in asks for the old and the new", async () => {
    const { store, server, far, call } = await signedIn();
    far.intercept = (method) =>
      method === "tools/call" && far.challenge(403, 'error="insufficient_scope", scope="write"');
    const { text, challenge } = await call("echo");
    expect([text, far.calls()]).toEqual([expect.stringContaining("allows more"), 1]);
    await store.transact((tx) => changeSignIn(tx, server, { challenge }));
    const asked = new URL((await beginSignIn(store, server)).url).searchParams;
    expect(asked.get("scope").split(" ").sort()).toEqual(["offline_access", "read", "write"]);
    expect([asked.get("resource"), asked.get("code_challenge_method")]).toEqual([far.url, "S256"]);
  });

  test("a token goes neither to a name's new URL nor after a redirect", async () => {
    const { store, far, echo } = await signedIn();
    const other = await startMcpServer("current");
    far.intercept = () => new Response(null, { status: 307, headers: { location: other.url } });
    expect([await echo(), other.seen]).toEqual([expect.stringContaining("it redirects"), []]);
    expect(await echo(store, configure({ url: other.url }))).toBe("hi");
    expect(other.seen.filter(({ headers }) => headers.authorization)).toEqual([]);
  });

  test("only the latest sign-in's own address finishes it, once and in time", async () => {
    const { rig, store, server, browse, echo } = await setUp("current", await startOAuthProvider());
    const finish = (address) => finishSignIn(store, server, address);
    await expect(finish(await browse({ refuse: true }))).rejects.toThrow("answered access_denied");
    await expect(finish((await browse()).replace(/iss=[^&]+/, "iss=other"))).rejects.toThrow("doesn't come from");
    const late = await browse();
    rig.clock.now += HOUR;
    await expect(finish(late)).rejects.toThrow("too old");
    const latest = await browse();
    await expect(finish(late)).rejects.toThrow("isn't from the latest");
    await finish(latest);
    await expect(finish(latest)).rejects.toThrow("has been used");
    expect(await echo()).toBe("hi");
  });

  test("a sign-in that can't be safe is refused with the cause", async () => {
    const { far, provider, signIn } = await setUp("current", await startOAuthProvider());
    const resource = new URL("/another", far.url).href;
    far.intercept = (_method, { url }) =>
      url === "/about" && Response.json({ resource, authorization_servers: [provider.issuer] });
    await expect(signIn()).rejects.toThrow(`meant for ${resource}`);
    far.intercept = () => undefined;
    for (const [change, cause] of [
      [{ code_challenge_methods_supported: ["plain"] }, "doesn't offer PKCE"],
      [{ authorization_endpoint: "http://provider.invalid/auth" }, "isn't an https address"],
    ]) {
      provider.intercept = (context, next) => next().then(() => Object.assign(context.body, change));
      await expect(signIn()).rejects.toThrow(cause);
    }
    await expect((await setUp("current")).signIn()).rejects.toThrow("names no OAuth authorization server");
  });

  test.each([
    [{ url: "http://far.invalid/mcp", client_id: "a" }, "only over https"],
    [{ token_env: "A", client_id: "a" }, "no OAuth"],
    [{ client_secret_env: "A" }, "needs a client_id"],
    [{ redirect_url: "http://far.invalid/back" }, "https, or on loopback"],
    [{ url: "far.invalid" }, "mcp.far.url is wrong"],
  ])("the settings %j are refused", (table, cause) => {
    expect(() => configure({ url: "https://far.invalid/mcp", ...table })).toThrow(cause);
  });
});
