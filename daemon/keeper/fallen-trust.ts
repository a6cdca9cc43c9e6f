import { type Job, JobState, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../common/problem.ts";
import type { Journal } from "../jobs/journal.ts";

/**
 * An owner's task may read an outsider's text while its commands are running, or are waiting for approval or a free
 * slot. Those commands keep the owner's caches, secrets and SSH agent. Until they end, a job with an outsider's trust
 * must not type into them or change the files that they run. `held` maps ids to the jobs that have started and not
 * ended.
 */
export function requireNoTrustedCommand(
  { trust, scope, operation }: Job,
  held: Map<string, Job>,
  journal: Journal,
): void {
  if (trust === Trust.OWNER || !["command", "input", "write", "edit"].includes(operation.case ?? "")) return;
  // The states are read in this order so that a job that is approved between the two reads is not missed.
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
