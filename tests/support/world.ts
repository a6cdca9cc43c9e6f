/** A real brain, real daemons behind relays, and a scripted model. Free of vitest, because the demo uses it too. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeComputer, until } from "./programs.ts";
import { startRelay } from "./relay.ts";
import { startScriptedModel } from "./scripted-model.ts";

export const TOKEN = "test-token";
/** For a test that is about SQLite, or opens its file. Any other runs on PostgreSQL when TEST_DATABASE says so. */
export const ON_SQLITE = { FARHAND_DATABASE_URL: "" };

/**
 * With no `script`, no model is configured. The brain's ports change when it restarts, as another test may take a freed
 * one, so clients and daemons reach it through relays, which stay put.
 */
export async function makeWorld({
  script,
  env = {},
  api: modelApi = "openai",
  thinking = false,
  install = undefined,
  toml = "",
} = {}) {
  const model = script && (await startScriptedModel(script, { thinking }));
  const isOnPostgres = process.env.TEST_DATABASE === "postgres" && !("FARHAND_DATABASE_URL" in env);
  const postgres = isOnPostgres ? await (await import("./postgres.ts")).startPostgres() : undefined;
  const ports = { http: 0, grpc: 0 };
  const front = await startRelay(() => ports.http);
  const url = `http://127.0.0.1:${front.port}`;
  const server = makeComputer(
    {
      FARHAND_HTTP: "127.0.0.1:0",
      FARHAND_GRPC: "127.0.0.1:0",
      FARHAND_URL: url,
      FARHAND_TOKEN: TOKEN,
      ...(model && { FARHAND_MODEL_API: modelApi, FARHAND_MODEL_URL: model.url, FARHAND_MODEL_KEY: "test-model-key" }),
      ...(postgres && { FARHAND_DATABASE_URL: await postgres.createDatabase() }),
      ...env,
    },
    { install },
  );
  if (toml) {
    mkdirSync(server.home, { recursive: true });
    writeFileSync(join(server.home, "farhand.toml"), toml);
  }
  const parts = [model, front, server];

  /** Sends JSON, and gives the status with the parsed answer. */
  async function request(method, path, body, headers = {}) {
    const init = { method, body: body && JSON.stringify(body) };
    const response = await fetch(url + path, {
      ...init,
      headers: { authorization: `Bearer ${TOKEN}`, connection: "close", ...headers },
    });
    const text = await response.text();
    return {
      status: response.status,
      body: response.headers.get("content-type")?.endsWith("/json") ? JSON.parse(text) : text,
    };
  }

  async function expectOk(...args) {
    const { status, body } = await request(...args);
    if (status >= 300) throw new Error(`${args[0]} ${args[1]} gave ${status}: ${JSON.stringify(body)}`);
    return body;
  }

  const world = {
    model,
    url,
    ports,
    server,
    /** The running `farhand brain`. */
    brain: undefined,
    request,
    get: (path) => expectOk("GET", path),
    post: (path, body = {}) => expectOk("POST", path, body),
    /** Starts a `farhand` command on the brain's computer. */
    start: (args, options) => server.start("farhand", args, options),
    farhand: (...args) => world.start(args).finished,

    say: (text, thread) => world.post("/v1/messages", { text, thread }),
    tasks: async () => (await world.get("/v1/tasks")).items.reverse(),
    /** Newest first, without those that tend tasks' folders. */
    jobs: async () => (await world.get("/v1/jobs")).items.filter(({ chore }) => !chore),
    replies: async (thread = "main") =>
      (await world.get(`/v1/threads/${thread}/messages`)).items
        .filter(({ from }) => from === "agent")
        .map(({ text }) => text),
    /** Waits until a message's work has stopped moving, and gives "settled" or "stalled". */
    outcome: ({ id }) => until(async () => (await world.get(`/v1/messages/${id}`)).state.replace("working", "")),
    isOnline: async (name) => (await world.get("/v1/machines")).items.some((item) => item.name === name && item.online),

    async startBrain(extra = {}, args = ["brain"]) {
      const brain = world.start(args, { env: extra });
      let ended = false;
      void brain.finished.then(() => (ended = true));
      const ready = /brain is ready http="[^"]*:(\d+)" grpc="[^"]*:(\d+)"/;
      await until(() => ended || ready.test(brain.stderr));
      if (ended) throw new Error(`The brain ended: ${brain.stderr}`);
      [ports.http, ports.grpc] = ready.exec(brain.stderr).slice(1).map(Number);
      world.brain = brain;
      return brain;
    },
    killBrain(signal = "SIGKILL") {
      Object.assign(ports, { http: 0, grpc: 0 });
      return world.brain.kill(signal);
    },

    /** Pairs a computer of its own and, unless told not to, runs its daemon until it is online. */
    async addMachine(
      name = "laptop",
      { run = true, env = {}, pairArgs = [], invite: given = undefined, layout = {}, install = undefined } = {},
    ) {
      const computer = makeComputer(env, { layout, install });
      const relay = await startRelay(() => ports.grpc);
      parts.push(relay, computer);
      const machine = {
        ...computer,
        name,
        relay,
        /** The running `farhand-daemon run`. */
        daemon: undefined,
        cli: (...args) => computer.start("farhand-daemon", args).finished,
        launchDaemon: () =>
          (machine.daemon = computer.start("farhand-daemon", ["run", "--brain", `127.0.0.1:${relay.port}`])),
        async startDaemon() {
          const daemon = machine.launchDaemon();
          // The brain knows before the daemon does.
          await until(() => daemon.stderr.includes("Linked to the brain") && world.isOnline(name));
        },
        async killDaemon() {
          await machine.daemon.kill("SIGKILL");
          await until(async () => !(await world.isOnline(name)));
        },
        /** Runs a command to its end, and gives the job with its output. */
        async run(command, fields = {}) {
          const job = await world.post("/v1/jobs?wait=60", { machine: name, command, ...fields });
          return { ...job, output: await world.get(`/v1/jobs/${job.id}/output`) };
        },
      };
      const invite = given ?? (await world.post("/v1/invites")).invite;
      const paired = await machine.cli("pair", invite, "--name", name, "--workspace", computer.workspace, ...pairArgs);
      if (paired.code !== 0) throw new Error(paired.stderr);
      if (run) await machine.startDaemon();
      return machine;
    },

    close: () => Promise.all(parts.map((part) => part?.close())).finally(postgres?.stop),
  };
  return world;
}
