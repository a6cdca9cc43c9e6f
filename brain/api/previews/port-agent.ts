import { Agent, type ClientRequest, type ClientRequestArgs } from "node:http";
import type { Duplex } from "node:stream";
import { connectToPort, type Links } from "./task-ports.ts";

const MAX_CONNECTIONS_OF_A_PORT = 32;
/** Under the 5 s after which Node's servers close an idle connection. */
const IDLE_MS = 4000;

/** Pools connections to tasks' ports, because each new one costs a round trip. A request's `host` is the task's id. */
export class PortAgent extends Agent {
  readonly #links: Links;
  readonly #idle = new WeakMap<Duplex, NodeJS.Timeout>();

  constructor(links: Links) {
    super({ keepAlive: true, maxSockets: MAX_CONNECTIONS_OF_A_PORT });
    this.#links = links;
  }

  override createConnection({ host, port }: ClientRequestArgs): Duplex {
    return connectToPort(this.#links, host ?? "", Number(port));
  }

  override keepSocketAlive(socket: Duplex): boolean {
    this.#idle.set(socket, setTimeout(() => socket.destroy(), IDLE_MS).unref());
    return true;
  }

  override reuseSocket(socket: Duplex, request: ClientRequest): void {
    clearTimeout(this.#idle.get(socket));
    super.reuseSocket(socket, request);
  }
}
