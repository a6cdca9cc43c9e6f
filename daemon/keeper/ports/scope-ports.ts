import { randomBytes } from "node:crypto";
import { connect } from "node:net";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { PortReplySchema, PortRequest } from "../../../common/gen/farhand/v1/port_pb.ts";
import { MAX_LISTED_PORTS } from "../../../common/ports.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { uptimeMs } from "../../../common/time.ts";
import type { Audit } from "../../audit/audit.ts";
import type { PolicyInForce } from "../../policy/live-policy.ts";
import { HeldConnection } from "./held-connection.ts";
import { type Listener, listenersOf, type ServingCommand } from "./listeners.ts";

const MAX_CONNECTIONS = 128;
/** A page opens many connections, and the log gets one entry for them. */
const AUDIT_EVERY_MS = 10 * 60_000;
const MAX_AUDITED = 1000;

type Reply = MessageInitShape<typeof PortReplySchema>;

interface Machine {
  keeperId: string;
  commandsOf(scope: string): ServingCommand[];
  policy(): PolicyInForce;
  isPaused(): boolean;
  audit: Audit;
}

/** Answers the brain's requests for the ports of one keeper's commands. The machine alone decides what they reach. */
export class ScopePorts {
  readonly #machine: Machine;
  readonly #connections = new Map<string, { held: HeldConnection; listener: Listener }>();
  /** By scope. Connections that are opened together share one search. */
  readonly #searches = new Map<string, Promise<Listener[]>>();
  readonly #auditedAt = new Map<string, number>();
  #opening = 0;

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  /** Never rejects. */
  async answer(request: PortRequest): Promise<Reply> {
    try {
      return await this.#carryOut(request);
    } catch (error) {
      this.#close(request.connectionId);
      return { refusal: messageOf(error) };
    }
  }

  async #carryOut({ scope, connectionId, ask }: PortRequest): Promise<Reply> {
    if (ask.case === "list") {
      const ports = (await this.#listeners(scope)).slice(0, MAX_LISTED_PORTS).map((listener) => {
        return { port: listener.port, jobId: listener.command.jobId, refusal: this.#refusalOf(listener) ?? "" };
      });
      return { ports };
    }
    if (ask.case === "open") return { connectionId: await this.#open(scope, ask.value) };

    const { held, listener } = this.#connections.get(connectionId) ?? {};
    if (!held || !listener) throw new Problem("The connection has been closed.");
    // Checked on every request, so that a pause or a policy change also ends open connections.
    const refusal = this.#refusalOf(listener);
    if (refusal) throw new Problem(refusal);
    held.keep();
    if (ask.case === "read") return held.read(Number(ask.value));
    if (ask.case === "write") return held.write(ask.value);
    if (ask.case === "close") this.#close(connectionId);
    if (ask.case === undefined) throw new Problem("The machine doesn't know that request. Upgrade its daemon.");
    return {};
  }

  async #open(scope: string, port: number): Promise<string> {
    if (this.#connections.size + this.#opening >= MAX_CONNECTIONS)
      throw new Problem(`The machine has ${MAX_CONNECTIONS} connections to its tasks' ports open. Close some.`);
    this.#opening++;
    try {
      const listener = (await this.#listeners(scope)).find((found) => found.port === port);
      const absent = `None of the task's commands listens on port ${port}.`;
      const refusal = listener ? this.#refusalOf(listener) : absent;
      this.#record(scope, port, listener, refusal);
      if (!listener || refusal) throw new Problem(refusal ?? absent);

      const { host, command } = listener;
      const socket = command.network ? await command.network.dial(port, host) : connect({ host, port, noDelay: true });
      if (!socket) throw new Problem(absent);
      socket.allowHalfOpen = true;
      // The daemon finds the keeper of a connection by the start of its id.
      const id = `${this.#machine.keeperId}.${randomBytes(12).toString("hex")}`;
      this.#connections.set(id, { listener, held: new HeldConnection(socket, () => this.#close(id)) });
      return id;
    } finally {
      this.#opening--;
    }
  }

  #close(id: string): void {
    this.#connections.get(id)?.held.close();
    this.#connections.delete(id);
  }

  #listeners(scope: string): Promise<Listener[]> {
    const search =
      this.#searches.get(scope) ??
      listenersOf(this.#machine.commandsOf(scope)).finally(() => this.#searches.delete(scope));
    this.#searches.set(scope, search);
    return search;
  }

  #refusalOf({ port, command, isShared }: Listener): string | undefined {
    const policy = this.#machine.policy();
    // If the brain can already run unconfined jobs, connecting to one gives it no new power.
    const { problem, previews = policy.allowUnconfined || policy.brainApprovesUnconfined ? "all" : "sandboxed" } =
      policy;
    if (problem) return "The machine's policy is broken. `farhand-daemon status` there says how.";
    if (previews === "off") return `The machine's policy has previews = "off".`;
    if (this.#machine.isPaused()) return "The machine is paused. Run `farhand-daemon resume` there.";
    if (isShared) return `Something outside the task listens on port ${port} too. Have the task use another port.`;
    // Many servers run what they are sent, as a debugger's port does.
    if (!command.isConfined && previews !== "all")
      return `The server on port ${port} has no sandbox. To reach it, put previews = "all" in the machine's policy.`;
    return undefined;
  }

  /** Ports with no listener share one entry, so that trying them all can't flood the log. */
  #record(scope: string, port: number, listener: Listener | undefined, reason: string | undefined): void {
    const job = listener?.command.jobId ?? "";
    const key = listener ? `${job} ${port} ${reason}` : scope;
    const last = this.#auditedAt.get(key);
    if (last !== undefined && uptimeMs() - last < AUDIT_EVERY_MS) return;
    if (this.#auditedAt.size >= MAX_AUDITED) this.#auditedAt.clear();
    this.#auditedAt.set(key, uptimeMs());
    this.#machine.audit({ kind: "port", job, scope, port, allowed: !reason, ...(reason && { reason }) });
  }
}
