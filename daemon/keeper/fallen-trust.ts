import { type Job, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../common/problem.ts";

/**
 * A task of the owner's may hear from an outsider while its commands run. Those commands keep the owner's caches and
 * secrets. So until they end, no job on the outsider's word may type into them, or change the files that they run.
 * `held` are the jobs that have started and not ended, by their ids.
 */
export function requireNoTrustedCommand({ trust, scope, operation }: Job, held: Map<string, Job>): void {
  if (trust === Trust.OWNER || !["command", "input", "write", "edit"].includes(operation.case ?? "")) return;
  const trusted = [...held]
    .filter(([, other]) => other.scope === scope && other.trust === Trust.OWNER && other.operation.case === "command")
    .map(([id]) => id);
  if (trusted.length === 0) return;
  throw new Problem(
    `This task has read an outsider's text, and commands from before that still run with the owner's rights: ${trusted.join(", ")}.`,
    "Stop them, or wait until they end. Then try again, and start again any that you need.",
  );
}
