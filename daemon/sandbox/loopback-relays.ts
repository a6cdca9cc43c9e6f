import type { Server, Socket } from "node:net";
import { isLoopback } from "../net/address.ts";
import { listeningPorts } from "../net/listening-ports.ts";
import type { Target } from "../net/target.ts";
import type { HostRule } from "../policy/host-rule.ts";

const MAX_RELAYS = 32;
const MAX_CONNECTIONS_OF_A_RELAY = 256;

/**
 * The machine's loopback services that jobs may reach without the proxy. Go and `psql` never use a proxy for loopback.
 * A port is included if the policy gives its number, or if a listed host has one of the owner's `registries` on it.
 */
export function listedPorts(hosts: HostRule[], registries: string): Target[] {
  const ofRegistries = [...registries.matchAll(/\/\/(?:localhost|127\.[\d.]+|\[::1\]):(\d+)/g)].map(([, port]) =>
    Number(port),
  );
  return hosts
    .filter(({ host }) => isLoopback(host) && !host.includes("*"))
    .flatMap(({ host, port }) => (port === undefined ? ofRegistries : [port]).map((port) => ({ host, port })));
}

/**
 * The listed ports on which the machine has a listener. The others stay free for the task's own servers. Looking for
 * listeners takes about as long as a short job, so it is skipped if every port is already `relayed`.
 */
export function servedPorts(listed: Target[], relayed: number[]): Target[] {
  const listening = listed.every(({ port }) => relayed.includes(port)) ? relayed : listeningPorts();
  return listed.filter(({ port }) => listening.includes(port)).slice(0, MAX_RELAYS);
}

interface Ends {
  /** Listens in the scope's network. Gives the servers by port, and none for a port that is taken there. */
  listen(targets: Target[]): Promise<Map<number, Server>>;
  connect(target: Target, client: Socket): void;
}

/** The ports of one scope's loopback that lead to the same ports of the machine's. */
export class LoopbackRelays {
  readonly #ends: Ends;
  readonly #open = new Map<number, { target: Target; server: Server }>();
  /** The ports that running jobs have declared for servers of their own, one list for each job. */
  readonly #declared = new Set<number[]>();
  #changing: Promise<unknown> = Promise.resolve();

  constructor(ends: Ends) {
    this.#ends = ends;
  }

  get ports(): number[] {
    return [...this.#open.keys()];
  }

  /** Keeps relays off these ports, until the returned function is called. */
  reserve(ports: number[]): () => void {
    const own = [...ports];
    this.#declared.add(own);
    return () => this.#declared.delete(own);
  }

  /** Opens and closes relays until there is one for each port of the targets. */
  update(targets: Target[]): Promise<void> {
    const changing = this.#changing.then(() => this.#change(targets));
    this.#changing = changing.catch(() => {});
    return changing;
  }

  async #change(targets: Target[]): Promise<void> {
    const declared = [...this.#declared].flat();
    const wanted = new Map(
      targets.filter(({ port }) => !declared.includes(port)).map((target) => [target.port, target]),
    );
    for (const [port, { target, server }] of this.#open) {
      if (wanted.get(port)?.host === target.host) continue;
      server.close();
      this.#open.delete(port);
    }
    const missing = [...wanted.values()].filter(({ port }) => !this.#open.has(port));
    if (missing.length === 0) return;
    const servers = await this.#ends.listen(missing);
    for (const target of missing) {
      const server = servers.get(target.port);
      if (!server) continue;
      server.maxConnections = MAX_CONNECTIONS_OF_A_RELAY;
      // An error here means that a connection couldn't be accepted. Its client sees the failure.
      server.on("error", () => {});
      server.on("connection", (client) => this.#ends.connect(target, Object.assign(client, { allowHalfOpen: true })));
      this.#open.set(target.port, { target, server });
    }
  }
}
