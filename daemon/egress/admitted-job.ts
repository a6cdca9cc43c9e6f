import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { HOST_NOT_APPROVED } from "../../common/limits.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import type { Audit } from "../audit/audit.ts";
import { isLoopback } from "../net/address.ts";
import { listeningPorts } from "../net/listening-ports.ts";
import { localNetworkAdvice } from "../net/local-network.ts";
import type { Origin } from "../net/target.ts";
import { formatTarget, type Target } from "../net/target.ts";
import { type HostRule, matchesHost } from "../policy/host-rule.ts";
import type { PolicyInForce } from "../policy/live-policy.ts";
import { type JobSecret, ruleFor } from "../secrets/job-secrets.ts";
import { scrubbedSpellings } from "../secrets/scrubber.ts";
import { howToAllow, notPublic } from "./dialer.ts";
import { type Lease, Leases } from "./leases.ts";
import { Refusal } from "./refusal.ts";
import { isWithinLimits, type RequestHead } from "./request-limits.ts";
import { Standing, standingOf } from "./standing.ts";

const BROKEN_POLICY_POLL_MS = 250;
const MAX_REFUSALS_KEPT = 5;
const MAX_HOSTS_REMEMBERED = 1000;
const MAX_AUDITED_PATH_LENGTH = 500;

export interface Admission {
  id: string;
  scope: string;
  trust: Trust;
  secrets: string[];
  /** Connects to a loopback port of the job's own scope, if something listens there. */
  dialScope?: (port: number) => Promise<Duplex | undefined>;
}

/** What the proxy needs from the machine to decide what jobs may reach. */
export interface Authorities {
  policy(): PolicyInForce;
  askHost(
    question: { jobId: string; scope: string; host: string; port: number },
    asking: { signal: AbortSignal },
  ): Promise<"allowed" | "denied" | "unanswered">;
  audit: Audit;
  isPublic(address: string): boolean;
}

/** Either a connection inside the job's scope, or the `Standing` with which the machine may connect to the target. */
export type Route = { inScope: Duplex } | { standing: Standing };

const covers = (hosts: HostRule[], { host, port }: Target) => hosts.some((rule) => matchesHost(rule, host, port));

/**
 * The job's own server isn't up. Allowing the port wouldn't help, so this refusal is left out of the job's `reason`.
 */
class NothingListens extends Refusal {
  constructor(target: Target) {
    super(502, `can't reach ${formatTarget(target)}: nothing listens on that port.`);
  }
}

/** Makes every decision about one job's traffic. */
export class AdmittedJob {
  readonly leases = new Leases();
  /** The spellings of the secrets' values, which are scrubbed from the responses of a secret's host. */
  readonly spellings: string[];
  readonly #job: Admission;
  readonly #secrets: JobSecret[];
  readonly #machine: Authorities;
  readonly #refusals = new Set<string>();
  readonly #audited = new Set<string>();

  constructor(job: Admission, hostBound: JobSecret[], machine: Authorities) {
    this.#job = job;
    this.#secrets = hostBound;
    this.#machine = machine;
    this.spellings = hostBound.flatMap(({ value }) => scrubbedSpellings(value));
  }

  get id(): string {
    return this.#job.id;
  }

  get scope(): string {
    return this.#job.scope;
  }

  get refusals(): string[] {
    return [...this.#refusals];
  }

  /**
   * Uses the rules as they were when the values were read, so a host that is added later never gets an earlier value.
   */
  secretsFor(target: Target): JobSecret[] {
    // SSH can't be intercepted, so it is tunnelled even if a secret covers every port of its host.
    if (this.#secrets.length > 0 && covers(Object.values(this.#machine.policy().sshLogins), target)) return [];
    return this.#secrets.filter(({ rule }) => covers(rule.hosts, target));
  }

  /**
   * Throws a refusal unless the job may reach the target. It resolves no name, because a DNS lookup itself sends data
   * out.
   */
  async route(target: Target, lease: Lease): Promise<Route> {
    const loopback = isLoopback(target.host);
    // Never route a secret's host into the scope, or the job could listen there and receive the value.
    const inScope = loopback && this.secretsFor(target).length === 0 && (await this.#job.dialScope?.(target.port));
    if (inScope) return { inScope };

    // Wait while the policy is broken. The edit that broke it may have been meant to remove this host, or a secret for
    // it.
    while (this.#machine.policy().problem) await sleep(BROKEN_POLICY_POLL_MS, undefined, { signal: lease.signal });
    // An outsider's job can't use SSH logins, so they don't count towards the hosts that it may reach.
    const withheld = this.#job.trust === Trust.OWNER ? {} : { sshLogins: {} };
    const standingNow = () => standingOf({ ...this.#machine.policy(), ...withheld }, target);
    let standing = standingNow();
    if (standing !== Standing.NAMED && (loopback || (isIP(target.host) && !this.#machine.isPublic(target.host)))) {
      const isOwnServer = loopback && this.#job.dialScope && !listeningPorts().includes(target.port);
      throw isOwnServer ? new NothingListens(target) : notPublic(target);
    }
    if (standing === Standing.UNLISTED) await this.#ask(target, lease.signal);
    lease.keepWhile(() => {
      const before = standing;
      standing = standingNow();
      return standing >= before;
    });
    this.#auditHost(target);
    return { standing };
  }

  /** Throws a refusal unless the request may carry these secrets. */
  authorise(secrets: JobSecret[], origin: Origin, request: RequestHead, lease: Lease): void {
    const path = request.path.split("?")[0]?.slice(0, MAX_AUDITED_PATH_LENGTH);
    const entry = {
      kind: "secret",
      ...this.#ofJob,
      host: origin.host,
      port: origin.port,
      method: request.method,
      path,
    } as const;
    for (const { name } of secrets) {
      const reason = this.#objection(name, origin, request);
      if (reason) {
        this.#machine.audit({ ...entry, secret: name, use: "refused", reason });
        throw new Refusal(403, `didn't send the secret ${name} to ${formatTarget(origin)}: ${reason}.`);
      }
      lease.keepWhile(() => !this.#objection(name, origin, request));
    }
    for (const { name } of secrets) this.#machine.audit({ ...entry, secret: name, use: "sent" });
  }

  /**
   * Turns a failure into the proxy's answer. It is also kept for the job's result, since many tools don't show a
   * proxy's answer.
   */
  refusalFor(error: unknown, target: Target | undefined): Refusal {
    const refusal =
      error instanceof Refusal
        ? error
        : new Refusal(
            502,
            `can't reach ${target ? formatTarget(target) : "the host"}: ${codeOf(error) ?? messageOf(error)}${localNetworkAdvice(error)}.`,
          );
    if (!(refusal instanceof NothingListens)) this.report(refusal.message);
    if (target && refusal.status === 403) this.#auditHost(target, refusal.message);
    return refusal;
  }

  /** Keeps a refusal for the job's reason. */
  report(refusal: string): void {
    if (this.#refusals.size < MAX_REFUSALS_KEPT) this.#refusals.add(refusal);
  }

  get #ofJob() {
    return { job: this.id, scope: this.scope };
  }

  async #ask(target: Target, signal: AbortSignal): Promise<void> {
    const { id: jobId, scope } = this;
    const answer = await this.#machine.askHost({ jobId, scope, host: target.host, port: target.port }, { signal });
    if (answer === "allowed") return;
    const cause =
      answer === "denied"
        ? HOST_NOT_APPROVED
        : "its approval is still waiting (`farhand-daemon approvals`), so try again once that is answered";
    throw new Refusal(403, `refused ${formatTarget(target)}: ${cause}. ${howToAllow(target)}`);
  }

  #objection(name: string, origin: Origin, request: RequestHead): string | undefined {
    const rule = ruleFor(this.#machine.policy(), name, this.#job.trust);
    if (!rule || !covers(rule.hosts, origin)) return "the policy no longer allows it";
    if (!origin.tls && !isLoopback(origin.host)) return "plain HTTP would show it to the network, so use https://";
    if (isWithinLimits(rule, request)) return undefined;
    const paths = rule.paths.length > 0 ? ` for plainly written paths under ${rule.paths.join(", ")}` : "";
    return `it is limited to ${rule.methods.join(", ") || "any"} requests${paths}`;
  }

  /** Audits each host and outcome once, because an install may open a thousand connections. */
  #auditHost({ host, port }: Target, reason?: string): void {
    const key = `${host} ${port} ${reason}`;
    if (this.#audited.has(key)) return;
    if (this.#audited.size >= MAX_HOSTS_REMEMBERED) this.#audited.clear();
    this.#audited.add(key);
    this.#machine.audit({ kind: "host", ...this.#ofJob, host, port, allowed: reason === undefined, reason });
  }
}
