import { createServer } from "node:net";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { locate } from "../../scripts/system-packages.js";
import { PROGRAMS } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox, startSandboxed, USERS } from "../support/sandboxed-machine.ts";
import { echoHeaders, listenForTest, startHost } from "../support/test-host.ts";

const WITH_NODE = { PATH: `${dirname(process.execPath)}:/usr/bin:/bin` };
/** No system hands this port out, and no service uses it. */
const UNUSED_PORT = 61_999;

const startService = () => startHost((_request, response) => response.end("machine"), { tls: false });
const JAVA_GET = `echo 'class Get { public static void main(String[] a) throws Exception {
  new java.net.URL(a[0]).openStream().transferTo(System.out); } }' > Get.java; java Get.java`;

describe.runIf(canSandbox && has("curl"))("in the sandbox", () => {
  test.runIf(has("postgres") && has("go") && has("java") && has("python3"))(
    "every kind of client is told why it can't reach the machine's port, and the remedy works",
    async () => {
      const { port } = await startService();
      const folders = ["postgres", "go", "java"].map((part) => dirname(locate(part)));
      const { brain, machine, inside } = await startSandboxed({
        environment: { PATH: [...folders, WITH_NODE.PATH].join(":") },
      });
      const clients = {
        curl: `curl -s http://127.0.0.1:${port}`,
        socket: `python3 -c 'import socket; socket.create_connection(("127.0.0.1", ${port}))'`,
        fetch: `node -e 'fetch("http://127.0.0.1:${port}")'`,
        java: `${JAVA_GET} http://127.0.0.1:${port}`,
        psql: `psql -h 127.0.0.1 -p ${port}`,
        go: `GOPROXY=http://127.0.0.1:${port} go list -m -versions example.test/a`,
      };
      for (const [client, line] of Object.entries(clients)) {
        expect((await brain.run(line)).reason, client).toContain(`\`farhand-daemon allow 127.0.0.1:${port}\``);
      }

      await machine.cli("allow", `127.0.0.1:${port}`);
      for (const client of ["curl", "socket", "fetch", "java"]) await inside(clients[client]);
    },
  );

  test("a server of the task's own that isn't up is not blamed on the sandbox", async () => {
    const { brain, machine } = await startSandboxed({});
    const run = async (line) =>
      expect(await brain.run(line)).toMatchObject({ exitCode: expect.not.toBeOneOf([0]), reason: "" });
    await run(`curl -f localhost:${UNUSED_PORT}`);
    await run(`echo > /dev/tcp/127.0.0.1/${UNUSED_PORT}`);
    // Now loopback goes through the proxy.
    await machine.cli("allow", `localhost:${UNUSED_PORT - 1}`);
    await run(`curl -f localhost:${UNUSED_PORT}`);
  });

  test.each(USERS)(
    "as $user, a listed port is relayed until a job declares it or the owner takes it back",
    async ({ uid }) => {
      const port = await listenForTest(createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)));
      const { brain, machine, inside } = await startSandboxed({ uid, environment: WITH_NODE });
      const echo = `echo hello | socat -t 60 - TCP4:127.0.0.1:${port}`;
      const serve = `node -e 'const server = net.createServer().listen(${port}, () => server.close())'`;
      await machine.cli("allow", `127.0.0.1:${port}`);
      expect(await inside(echo)).toBe("hello\n");

      expect((await brain.run(serve)).reason).toMatch(
        new RegExp(`port ${port} leads to a service on the machine.*\`ports\``),
      );
      await inside(serve, { ports: [port] });
      expect(await inside(echo)).toBe("hello\n");

      await machine.cli("disallow", `127.0.0.1:${port}`);
      expect((await brain.run(echo)).reason).toContain(`farhand-daemon allow 127.0.0.1:${port}`);
    },
  );

  test("a client with no password gets no secret, and a password is good only in its own scope", async () => {
    const [host, unlisted] = [await startHost(echoHeaders, { tls: false }), await startService()];
    const { brain, inside, outside } = await startSandboxed({});
    const daemon = `'${process.execPath}' '${PROGRAMS["farhand-daemon"]}'`;
    outside(`printf DECOY-value | ${daemon} secret set TOKEN --host localhost:${host.port} --store file`);
    const holder = brain.start(`echo "$HTTPS_PROXY $TOKEN"; sleep 600`, { secrets: ["TOKEN"] });
    await expect.poll(() => brain.report(holder)?.text).toMatch(/\n/);
    const [proxy, placeholder] = brain.report(holder).text.trim().split(" ");
    const withoutPassword = proxy.replace(/\/\/.*@/, "//");
    const status = (through, port, agent = "Java/21") =>
      `curl -s -o /dev/null -w '%{http_code}' -A ${agent} -x ${through} -H 'Authorization: ${placeholder}' localhost:${port}`;

    expect(await inside(status(withoutPassword, host.port))).toBe("200");
    expect(await inside(status(withoutPassword, host.port, "Maven"))).toBe("407");
    expect(await inside(status(proxy, host.port), {}, { scope: "other" })).toBe("407");
    expect(host.seen.map(({ headers }) => headers.authorization)).toEqual([placeholder]);
    expect(await brain.run(status(withoutPassword, unlisted.port))).toMatchObject({
      text: "403",
      reason: expect.stringContaining(`farhand-daemon allow localhost:${unlisted.port}`),
    });
  });

  test("a program that ignores the proxy is told of a relay that works, and a profile with no network is named", async () => {
    const { port } = await startService();
    const { brain, machine, outside } = await startSandboxed({});
    const direct = "echo > /dev/tcp/db.example.test/5432";
    const { reason } = await brain.run(direct);
    expect(reason).toMatch(/no network but the proxy.*farhand-daemon allow HOST:PORT/);

    await machine.cli("allow", "localhost");
    brain.start(/`(socat .*?)`/.exec(reason)[1].replace("HOST:PORT", `localhost:${port}`));
    await expect.poll(async () => (await brain.run("curl -s --noproxy '*' 127.0.0.1:15000")).text).toBe("machine");

    outside(`mkdir "$FARHAND_HOME/profiles"; echo 'network = "none"' > "$FARHAND_HOME/profiles/offline.toml"`);
    const offline = await brain.ended(brain.offer("command", { line: direct }, { profile: "offline" }));
    expect(offline.reason).toMatch(/profile has no network.*network = "proxy"/);
  });
});
