/** The agent that one job talks to. It lists the policy's public keys, signs what the policy allows, and does nothing else. */
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { messageOf, Problem } from "../../../common/problem.ts";
import type { Audit } from "../../audit/audit.ts";
import type { PolicyInForce } from "../../policy/live-policy.ts";
import { readLoginName, type SshKeys } from "../../policy/ssh-rules.ts";
import { isKnownHostKey } from "./host-keys.ts";
import { sign } from "./signer.ts";
import { blobOf, fingerprintOf, Malformed, Message, message, messagesFrom, Reader, string, uint32 } from "./wire.ts";

const MAX_CONNECTIONS = 64;
const MAX_REFUSALS_TOLD = 5;
const MAX_REFUSALS_AUDITED = 100;
const SESSION_BIND = "session-bind@openssh.com";
const SSHSIG = Buffer.from("SSHSIG");
const USERAUTH_REQUEST = 50;
const HOST_BOUND = "publickey-hostbound-v00@openssh.com";

export interface AgentParts {
  job: string;
  scope: string;
  policy(): PolicyInForce;
  audit: Audit;
  /** False if the job's profile has no network. */
  mayLogIn: boolean;
  /** A folder that no job can see into. */
  hiddenFolder: string;
}

/**
 * The session that ssh reports with `session-bind`, once for each connection to the agent. It is verified before
 * anything is signed.
 */
interface Binding {
  message: Buffer;
  hostKey: Buffer;
  session: Buffer;
  isForwarded: boolean;
}

interface Use {
  use: "login" | "signature";
  login?: string;
  source: SshKeys;
  binding?: Buffer;
}

const onlyForGit = (what: string) => new Problem(`it only signs SSH logins and git's commits and tags, and ${what}.`);
const hasKey = ({ keys }: SshKeys, key: Buffer) => keys.some((line) => blobOf(line).equals(key));

export class RestrictedAgent {
  readonly #parts: AgentParts;
  readonly #server = createServer((client) => void this.#serve(client));
  readonly #clients = new Set<Socket>();
  readonly #refusals = new Set<string>();
  /** Signing starts processes, so a job gets one signature at a time. */
  #lastSigning: Promise<unknown> = Promise.resolve();

  constructor(parts: AgentParts) {
    this.#parts = parts;
    this.#server.maxConnections = MAX_CONNECTIONS;
  }

  async listen(path: string): Promise<void> {
    await once(this.#server.listen(path), "listening");
    this.#server.on("error", (error) => this.#refuse(error));
  }

  /** The agent protocol's failure message carries no text, so these go into the job's `reason`. */
  get refusals(): string[] {
    return [...this.#refusals].slice(0, MAX_REFUSALS_TOLD);
  }

  close(): void {
    this.#server.close();
    for (const client of this.#clients) client.destroy();
  }

  async #serve(client: Socket): Promise<void> {
    const gone = new AbortController();
    this.#clients.add(client.once("close", () => gone.abort()));
    // It fails if the job hangs up or sends a message that is too long. Both only end this connection.
    await pipeline(this.#answers(client, gone.signal), client).catch(() => {});
    this.#clients.delete(client.destroy());
  }

  async *#answers(client: Socket, signal: AbortSignal): AsyncGenerator<Buffer> {
    const connection: { binding?: Binding } = {};
    for await (const request of messagesFrom(client))
      yield string(await this.#answer(request, connection, signal).catch((error) => this.#refuse(error)));
  }

  async #answer(request: Buffer, connection: { binding?: Binding }, signal: AbortSignal): Promise<Buffer> {
    const reader = new Reader(request);
    const type = reader.byte();
    if (type === Message.REQUEST_IDENTITIES) return this.#identities();
    if (type === Message.SIGN_REQUEST) {
      const signing = this.#lastSigning.then(() => this.#sign(request, reader, connection.binding, signal));
      this.#lastSigning = signing.catch(() => {});
      return signing;
    }
    if (type !== Message.EXTENSION) throw onlyForGit("doesn't add, remove or lock keys");
    if (reader.text() !== SESSION_BIND) throw onlyForGit("has no other extensions");
    const [hostKey, session, _signature] = [reader.string(), reader.string(), reader.string()];
    const isForwarded = reader.byte() !== 0 || connection.binding !== undefined;
    connection.binding = { message: request, hostKey, session, isForwarded };
    return message(Message.SUCCESS);
  }

  /**
   * Lists the policy's keys without asking the owner's agent. A locked key is thus still offered, and the refusal to
   * sign can say that it is locked.
   */
  #identities(): Buffer {
    const { sshLogins, signing } = this.#parts.policy();
    const sources = [...(this.#parts.mayLogIn ? Object.values(sshLogins) : []), ...(signing ? [signing] : [])];
    const keys = [...new Set(sources.flatMap(({ keys }) => keys))];
    return message(
      Message.IDENTITIES_ANSWER,
      uint32(keys.length),
      ...keys.flatMap((key) => [string(blobOf(key)), string("farhand")]),
    );
  }

  async #sign(request: Buffer, reader: Reader, binding: Binding | undefined, signal: AbortSignal): Promise<Buffer> {
    signal.throwIfAborted();
    const { job, scope, audit, hiddenFolder } = this.#parts;
    const [key, data] = [reader.string(), reader.string()];
    const decide = () => this.#decide(key, data, binding);
    const { use, login, ...order } = decide();
    const answer = await sign({ source: order.source, binding: order.binding, request, hiddenFolder, signal });
    // Check again, because the owner may have revoked the key while their agent waited for confirmation.
    decide();
    audit({ kind: "ssh", job, scope, use, login, key: fingerprintOf(key) });
    return answer;
  }

  /** Throws a Problem unless the policy lets the key sign this data. */
  #decide(key: Buffer, data: Buffer, binding: Binding | undefined): Use {
    const policy = this.#parts.policy();
    if (policy.problem)
      throw new Problem("the machine's policy is broken.", "Its owner can see why with `farhand-daemon status`.");
    if (binding?.isForwarded) throw onlyForGit("can't be forwarded to another host");
    if (data.subarray(0, SSHSIG.length).equals(SSHSIG)) return gitSignature(key, data, policy);
    if (!this.#parts.mayLogIn) throw new Problem("the job's profile has no network.");
    return loginTo(key, data, binding, policy);
  }

  #refuse(error: unknown): Buffer {
    const { job, scope, audit } = this.#parts;
    const cause = messageOf(error instanceof Malformed ? onlyForGit("this request is neither") : error);
    const reason = `Farhand's SSH agent refused: ${cause.replaceAll("\n", " ")}`;
    if (!this.#refusals.has(reason) && this.#refusals.size < MAX_REFUSALS_AUDITED) {
      this.#refusals.add(reason);
      audit({ kind: "ssh", job, scope, use: "refused", reason });
    }
    return message(Message.FAILURE);
  }
}

/** The data is laid out as in OpenSSH's PROTOCOL.sshsig. It has only a hash of what is signed. */
function gitSignature(key: Buffer, data: Buffer, { signing }: PolicyInForce): Use {
  const reader = new Reader(data.subarray(SSHSIG.length));
  const [namespace, _reserved, _algorithm, _hash] = [reader.text(), reader.string(), reader.text(), reader.string()];
  if (!reader.isAtEnd) throw new Malformed();
  if (namespace !== "git") throw onlyForGit("this signature is for another purpose");
  if (signing && hasKey(signing, key)) return { use: "signature", source: signing };
  throw new Problem(
    "that key may not sign commits.",
    "The machine's owner can choose one that may with `farhand-daemon ssh sign`.",
  );
}

/** The data is laid out as in RFC 4252, section 7. */
function loginTo(key: Buffer, data: Buffer, binding: Binding | undefined, { sshLogins }: PolicyInForce): Use {
  const reader = new Reader(data);
  const [session, type, user, service] = [reader.string(), reader.byte(), reader.text(), reader.text()];
  const [method, isSigned, _algorithm, _key] = [reader.text(), reader.byte(), reader.text(), reader.string()];
  const hostKey = method === HOST_BOUND ? reader.string() : undefined;
  const isLogin = type === USERAUTH_REQUEST && service === "ssh-connection" && isSigned === 1 && reader.isAtEnd;
  if (!isLogin || !(hostKey || method === "publickey")) throw new Malformed();
  if (!binding?.session.equals(session) || hostKey?.equals(binding.hostKey) === false) {
    throw new Problem(
      "this SSH client doesn't prove which server a login is for.",
      "Use git itself, or $GIT_SSH_COMMAND, with OpenSSH 8.9 or later.",
    );
  }
  const atHost = Object.entries(sshLogins).filter(([, login]) => isKnownHostKey(binding.hostKey, login));
  const [login, source] = atHost.find(([name, each]) => readLoginName(name)?.user === user && hasKey(each, key)) ?? [];
  if (source) return { use: "login", login, source, binding: binding.message };
  throw new Problem(
    atHost.length > 0
      ? `the policy allows only ${atHost.map(([name]) => name).join(" and ")} at that server, each with its own keys.`
      : `no allowed login has a server with the key ${fingerprintOf(binding.hostKey)}.`,
    "The machine's owner can allow another with `farhand-daemon ssh allow USER@HOST`.",
  );
}
