import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync, readFileSync, realpathSync } from "node:fs";
import { Server } from "node:net";
import { dirname } from "node:path";
import { Duplex, Readable } from "node:stream";
import { Problem } from "../../../common/problem.ts";
import type { Target } from "../../net/target.ts";
import { bundlePath } from "../../processes/own-program.ts";
import { coverTerminals } from "../../processes/piped-shell.ts";
import { SANDBOX_MARK } from "./sweeper.ts";
import type { Tools } from "./tools.ts";

/** The same in every scope, and above the ports that the system hands out. */
export const PROXY_PORT = 61080;
const RELAY_BUFFER_BYTES = "65536";
const START_TIMEOUT_MS = 10_000;
const MAX_CONNECTIONS = 512;
/** How long one side of a connection may go on after the other has finished. */
const HALF_CLOSED_SECONDS = "60";
const MAX_COMPLAINT_LENGTH = 1000;
const SYSTEM_FOLDERS = ["/usr", "/bin", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache"];

/**
 * The private network of one scope: a loopback with the proxy on it, and nothing else. A sandboxed `socat`, which no
 * job can see, keeps the namespaces alive. Jobs join them through descriptors, because a pid could be reused.
 */
export class ScopeNetwork {
  static readonly #bySocketFolder = new Map<string, ScopeNetwork>();
  readonly #socketFolder: string;
  readonly #tools: Tools;
  readonly #holder: ChildProcess;
  readonly #pid: number;
  readonly #namespaces: { user: number; net: number };
  #closed = false;

  static async start(tools: Tools, proxySocket: string): Promise<ScopeNetwork> {
    const holder = spawn(tools.bwrap, holderArguments(tools, proxySocket), {
      cwd: "/",
      env: SANDBOX_MARK,
      stdio: ["ignore", "ignore", "pipe", "pipe", ...coverTerminals().slice(1)],
      detached: true,
    });
    try {
      return new ScopeNetwork(tools, holder, await listening(holder), dirname(proxySocket));
    } catch (error) {
      holder.kill("SIGKILL");
      throw error;
    }
  }

  /** The network whose socket to the proxy is in this folder, if it has started. */
  static withSocketIn(folder: string): ScopeNetwork | undefined {
    return ScopeNetwork.#bySocketFolder.get(folder);
  }

  private constructor(tools: Tools, holder: ChildProcess, pid: number, socketFolder: string) {
    this.#socketFolder = socketFolder;
    this.#tools = tools;
    this.#holder = holder;
    this.#pid = pid;
    this.#namespaces = { user: openSync(`/proc/${pid}/ns/user`, "r"), net: openSync(`/proc/${pid}/ns/net`, "r") };
    ScopeNetwork.#bySocketFolder.set(socketFolder, this);
  }

  get isAlive(): boolean {
    return !this.#closed && this.#holder.exitCode === null && this.#holder.signalCode === null;
  }

  /** A command prefix that runs the rest in this scope's user namespace, and by default in its network. */
  entrance({ network = true, alsoJoin = [] as string[] } = {}): [string, ...string[]] {
    const join = (kind: "user" | "net") => `--${kind}=/proc/${process.pid}/fd/${this.#namespaces[kind]}`;
    return [
      this.#tools.nsenter,
      join("user"),
      ...(network ? [join("net")] : []),
      ...alsoJoin,
      "--preserve-credentials",
      "--",
    ];
  }

  /** A connection to the scope's own listener on a port, if it has one. `host` is its address, where that is known. */
  dial(port: number, host?: string): Duplex | undefined {
    const found = this.isAlive && port !== PROXY_PORT ? this.#listenerOn(port) : undefined;
    if (!found) return undefined;
    const address = !host ? found : host.includes(":") ? `TCP6:[${host}]:${port}` : `TCP4:${host}:${port}`;
    const socat = [this.#tools.socat, "-b", RELAY_BUFFER_BYTES, "-t", HALF_CLOSED_SECONDS];
    const [file, ...args] = [...this.entrance(), ...socat, "FD:3", `${address},nodelay`];
    const relay = spawn(file, args, {
      env: {},
      stdio: ["ignore", "ignore", "ignore", "pipe", ...coverTerminals().slice(1)],
    });
    const stream = relay.stdio[3];
    relay.on("error", () => stream?.destroy());
    stream?.on("close", () => relay.kill("SIGKILL"));
    return stream instanceof Duplex ? stream : undefined;
  }

  /**
   * Opens listeners on this network's loopback, and returns them by port. Ports that already have a listener are
   * skipped.
   */
  async listen(targets: Target[]): Promise<Map<number, Server>> {
    const servers = new Map<number, Server>();
    const free = targets.filter(({ port }) => !this.#listenerOn(port));
    if (free.length === 0) return servers;
    const [file, ...args] = [...this.entrance(), process.execPath, bundlePath("listen-in-scope")];
    const opener = spawn(file, args, {
      env: {},
      stdio: ["ignore", "ignore", "ignore", "ipc", ...coverTerminals().slice(1)],
      timeout: START_TIMEOUT_MS,
    });
    opener.on("message", (port, server) => server instanceof Server && servers.set(Number(port), server)).send(free);
    const [code] = await once(opener, "close");
    if (code === 0) return servers;
    for (const server of servers.values()) server.close();
    throw new Problem("The listed loopback ports couldn't be opened in the sandbox, so nothing ran.", "Try again.");
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    if (ScopeNetwork.withSocketIn(this.#socketFolder) === this) ScopeNetwork.#bySocketFolder.delete(this.#socketFolder);
    this.#holder.kill("SIGKILL");
    for (const descriptor of Object.values(this.#namespaces)) closeSync(descriptor);
  }

  #listenerOn(port: number): string | undefined {
    const ending = `:${port.toString(16).toUpperCase().padStart(4, "0")}`;
    const listens = (table: string) =>
      existsSync(table) && new RegExp(`^ *\\d+: \\w+${ending} 0+:0000 0A `, "m").test(readFileSync(table, "utf8"));
    if (listens(`/proc/${this.#pid}/net/tcp`)) return `TCP4:127.0.0.1:${port}`;
    return listens(`/proc/${this.#pid}/net/tcp6`) ? `TCP6:[::1]:${port}` : undefined;
  }
}

function holderArguments({ socat }: Tools, proxySocket: string): string[] {
  const program = realpathSync(socat);
  const isSystem = SYSTEM_FOLDERS.some((folder) => program.startsWith(`${folder}/`));
  const readable = [...SYSTEM_FOLDERS, ...(isSystem ? [] : [program, `${dirname(dirname(program))}/lib`])];
  const options = `bind=127.0.0.1,fork,nodelay,backlog=${MAX_CONNECTIONS},max-children=${MAX_CONNECTIONS}`;
  return [
    // For any uid but 0, bubblewrap would enter a second user namespace, which has no control over the network.
    ...["--unshare-user", "--uid", "0", "--gid", "0", "--unshare-net", "--unshare-pid", "--unshare-ipc"],
    ...["--cap-drop", "ALL", "--die-with-parent", "--new-session", "--info-fd", "3"],
    ...readable.flatMap((path) => ["--ro-bind-try", path, path]),
    ...["--ro-bind", proxySocket, "/proxy"],
    ...[
      "--",
      program,
      "-d",
      "-d",
      "-b",
      RELAY_BUFFER_BYTES,
      "-t",
      HALF_CLOSED_SECONDS,
      `TCP4-LISTEN:${PROXY_PORT},${options}`,
      "UNIX-CONNECT:/proxy",
    ],
  ];
}

/** Resolves with the pid of a process in the namespaces, once the proxy's port is open. */
function listening(holder: ChildProcess): Promise<number> {
  return new Promise((resolve, reject) => {
    const heard = { info: "", log: "" };
    const timer = setTimeout(
      () => reject(new Error(`it wasn't ready after ${START_TIMEOUT_MS / 1000} s`)),
      START_TIMEOUT_MS,
    );
    const listen = (stream: unknown, name: keyof typeof heard) => {
      if (!(stream instanceof Readable)) return;
      // The log goes on for as long as the holder does, and must be read or it would stall.
      stream.on("data", (data) => {
        if (heard[name].length > MAX_COMPLAINT_LENGTH) return;
        heard[name] += data;
        const pid = /"child-pid": (\d+)\D/.exec(heard.info)?.[1];
        if (!pid || !heard.log.includes("listening on")) return;
        clearTimeout(timer);
        resolve(Number(pid));
      });
    };
    listen(holder.stdio[3], "info");
    listen(holder.stderr, "log");
    holder.on("error", reject).on("close", (code) => {
      clearTimeout(timer);
      reject(new Error(heard.log.trim().slice(0, MAX_COMPLAINT_LENGTH) || `bwrap ended with code ${code}`));
    });
  });
}
