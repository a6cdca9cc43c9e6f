import type { IncomingMessage } from "node:http";
import { type Admission, AdmittedJob, type Authorities } from "./admitted-job.ts";
import { parseAbsoluteUrl, parseTarget } from "./target.ts";

/** The JVM's own HTTP clients. Asked for a password, they give up. */
const SENDS_NO_PASSWORD = /^Java\b/;

/**
 * The traffic that comes from a scope's private network with no password. It could be from any of the scope's running
 * jobs, so it gets only what they all may have: the allowed hosts, and no secret.
 */
export class ScopeAccess extends AdmittedJob {
  /** The newest comes last. */
  readonly jobs = new Set<AdmittedJob>();

  constructor(firstJob: Admission, machine: Authorities) {
    super({ ...firstJob, secrets: [] }, [], machine);
  }

  /** Approval requests and audit entries must name a job, and the newest is the likeliest sender. */
  override get id(): string {
    return [...this.jobs].at(-1)?.id ?? super.id;
  }

  override report(refusal: string): void {
    for (const job of this.jobs) job.report(refusal);
  }

  /** Maven and Gradle send their job's password only when asked for it, and they need it to use that job's secrets. */
  wantsPassword({ method, url = "", headers }: IncomingMessage): boolean {
    if (SENDS_NO_PASSWORD.test(headers["user-agent"] ?? "")) return false;
    try {
      const target = method === "CONNECT" ? parseTarget(url) : parseAbsoluteUrl(url)?.origin;
      return target !== undefined && [...this.jobs].some((job) => job.secretsFor(target).length > 0);
    } catch {
      // The proxy refuses an unreadable host when it comes to serve the request.
      return false;
    }
  }
}
