import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { locate } from "../../scripts/system-packages.js";

const MAX_PORT_TRIES = 5;
const MAX_LOG_LENGTH = 8000;

/** Runs the server until standard input closes, which it also does when the test's process is killed. */
const SUPERVISE = 'exec 3<&0; "$@" & server=$!; (read _ <&3; kill -QUIT $server) >/dev/null 2>&1 & wait $server';

/** A real PostgreSQL of its own, in a temporary folder. `files` go into its data folder. Guard its use with `has("postgres")`. */
export async function startPostgres({ syncs = false, files = {} } = {}) {
  const initdb = locate("postgres");
  if (!initdb) throw new Error("PostgreSQL is not installed.");
  const folder = mkdtempSync(join(tmpdir(), "farhand-postgres-"));
  const remove = () => rmSync(folder, { recursive: true, force: true });
  try {
    const options = { cwd: folder, env: { PATH: process.env.PATH, LC_ALL: "C" }, ...unprivileged(folder) };
    await promisify(execFile)(initdb, ["-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"], options);
    for (const [name, content] of Object.entries<string>(files)) {
      writeFileSync(join(folder, name), content, { mode: 0o600 });
      unprivileged(join(folder, name));
    }
    const command = [join(dirname(initdb), "postgres"), "-D", folder, "-c", `fsync=${syncs}`];
    let { port, stop } = await serve(command, options);
    const urlOf = (database: string) => `postgres://postgres@127.0.0.1:${port}/${database}`;
    let databases = 0;

    return {
      /** Returns the URL of a new, empty database. */
      async createDatabase() {
        const name = `test_${++databases}`;
        const client = new pg.Client(urlOf("postgres"));
        await client.connect();
        await client.query(`create database ${name}`).finally(() => client.end());
        return urlOf(name);
      },
      /** As after a crash, on the same port. */
      async restart(meanwhile) {
        await stop();
        try {
          await meanwhile();
        } finally {
          ({ stop } = await serve(command, options, port));
        }
      },
      async stop() {
        await stop();
        remove();
      },
    };
  } catch (error) {
    remove();
    throw error;
  }
}

/** PostgreSQL refuses to run as root. */
export function unprivileged(path: string) {
  if (process.getuid?.() !== 0) return {};
  const id = (flag: string) => Number(execFileSync("id", [flag, "nobody"]));
  const user = { uid: id("-u"), gid: id("-g") };
  chownSync(path, user.uid, user.gid);
  return user;
}

async function serve(command: string[], options: object, same?: number) {
  for (let tries = 1; ; tries++) {
    const port = same ?? (await freePort());
    const args = ["-h", "127.0.0.1", "-p", String(port), "-k", "", "-N", "300"];
    const server = spawn("sh", ["-c", SUPERVISE, "sh", ...command, ...args], {
      ...options,
      stdio: ["pipe", "ignore", "pipe"],
    });
    const exited = once(server, "close");
    const stop = async () => {
      server.stdin.destroy();
      await exited;
    };
    let log = "";
    const ready = new Promise((resolve) => {
      server.stderr.on("data", (chunk) => {
        log = (log + chunk).slice(-MAX_LOG_LENGTH);
        if (log.includes("ready to accept connections")) resolve(true);
      });
    });
    if (await Promise.race([ready, exited.then(() => false)])) return { port, stop };
    await stop();
    // Another test can take the port between our look and the server's bind.
    if (!log.includes("could not bind") || tries === MAX_PORT_TRIES)
      throw new Error(`PostgreSQL didn't start:\n${log}`);
  }
}

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}
