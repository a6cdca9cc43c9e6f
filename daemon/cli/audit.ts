import { printListing } from "../../common/command-line.ts";
import { needsInWords } from "../../common/needs.ts";
import { Problem } from "../../common/problem.ts";
import type { AuditEntry } from "../audit/audit.ts";
import { readAudit } from "../audit/read.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { formatHostRule } from "../policy/host-rule.ts";

const MOST_ENTRIES = 100_000;

export function audit({ json, limit, job }: { json?: boolean; limit: string; job?: string }): void {
  const count = Number(limit);
  if (!Number.isInteger(count) || count < 1 || count > MOST_ENTRIES) {
    throw new Problem(
      `"${limit}" is not a number of entries.`,
      `Give --limit a whole number from 1 to ${MOST_ENTRIES}.`,
    );
  }
  const isWanted = (entry: AuditEntry) => !job || ("job" in entry && (entry.job === job || entry.scope === job));
  printListing(readAudit(statePaths().audit, count, isWanted), {
    json,
    empty: job ? `The audit log has nothing on ${job}.` : "The audit log is empty.",
    columns: {
      TIME: ({ time }) => time,
      KIND: ({ kind }) => kind,
      JOB: (entry) => ("job" in entry ? entry.job : ""),
      WHAT: (entry) => wordsFor(entry).filter(Boolean).join(" "),
    },
  });
}

function wordsFor(entry: AuditEntry): (string | false | undefined)[] {
  const aside = "reason" in entry && entry.reason ? `(${entry.reason})` : undefined;
  switch (entry.kind) {
    case "job": {
      const { event, state, exitCode, confined, secrets = [], operation, summary } = entry;
      const how = [confined === false && "unconfined", secrets.length > 0 && `with ${secrets.join(", ")}`];
      const what = summary && `${operation ?? "job"}: ${summary}`;
      return [state ?? event, exitCode?.toString(), ...how, what, aside];
    }
    case "decision":
      return [`${entry.decision}, by ${entry.by}:`, needsInWords(entry.needs), `(approval ${entry.approval})`];
    case "port":
      return [entry.allowed ? "forwarded" : "refused", `port ${entry.port} of ${entry.scope}`, aside];
    case "host":
      return [entry.allowed ? "allowed" : "refused", formatHostRule(entry), aside];
    case "secret": {
      const { secret, use, host, port, method, path } = entry;
      return [secret, use, method, host && formatHostRule({ host, port }) + (path ?? ""), aside];
    }
    case "ssh":
      return [entry.use, entry.login, entry.key && `with ${entry.key}`, aside];
    case "passkey":
      return [entry.event, entry.code, `for ${entry.origin}`];
    case "pause":
      return [entry.event];
  }
}
