import { type Job, JobState, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../common/problem.ts";
import type { Journal } from "../jobs/journal.ts";

/**
 * A task of the owner's may hear from an outsider while its commands run, or wait for approval or for room. Those commands
 * keep the owner's caches, secrets and SSH agent. So until they end, no job on the outsider's word may type into them, or
 * change the files that they run. `held` are the jobs that have started and not ended, by their ids.
 */
export function requireNoTrustedCommand(
  { trust, scope, operation }: Job,
  held: Map<string, Job>,
  journal: Journal,
): void {
  if (trust === Trust.OWNER || !["command", "input", "write", "edit"].includes(operation.case ?? "")) return;
  // Read in this order, a job that is approved meanwhile is never missed.
  const waiting = [JobState.AWAITING_APPROVAL, JobState.ACCEPTED]
    .flatMap((state) => journal.inState(state))
    .filter((record) => record.scope === scope)
    .map(({ id }) => [id, journal.offerOf(id)] as const);
  const trusted = [...new Map([...held, ...waiting])]
    .filter(([, other]) => other?.scope === scope && other.trust === Trust.OWNER && other.operation.case === "command")
    .map(([id]) => id);
  if (trusted.length === 0) return;
  throw new Problem(
    `This task has read an outsider's text, and commands from before that still have the owner's rights: ${trusted.join(", ")}.`,
    "Stop them, or wait until they end. Then try again, and start again any that you need.",
  );
}
