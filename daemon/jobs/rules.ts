/** The machine's side of the job protocol. These decisions use only the journal, and no sockets or processes. */
import { type Job, JobState, type Ticket } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Cancel } from "../../common/gen/farhand/v1/link_pb.ts";
import type { JobEnd, Journal } from "./journal.ts";
import { checkedTicket, flawOf } from "./validation.ts";

export const MAX_WAITING_JOBS = 1000;
/** Extra queue space for jobs other than commands. They need no free slot, but pile up while the machine is paused. */
const ROOM_FOR_OTHER_JOBS = 1000;
const MAX_WAITING_BYTES = 256 * 1024 * 1024;
export const STOPPED_ON_REQUEST = "Stopped on request.";

/** Journals an offered job, unless it is known. Returns its id, which the caller answers with a report. */
export function receiveOffer(journal: Journal, job: Job): string {
  const ticket = checkedTicket(job.ticket);
  if (!journal.find(ticket.id)) journal.add(ticket, { job, end: forgotten(journal, ticket) ?? unfit(journal, job) });
  return ticket.id;
}

/**
 * Ends a job that hasn't started, or marks a running one to be stopped. Returns its id, to be answered with a report.
 * An unknown id is journalled as ended, so that an offer arriving after its cancel can't start the job.
 */
export function receiveCancel(journal: Journal, cancel: Cancel): string {
  const ticket = checkedTicket(cancel.ticket);
  const end = cancel.onlyIfUnstarted
    ? { state: JobState.EXPIRED, reason: "Withdrawn before it started." }
    : { state: JobState.STOPPED, reason: "Stopped before it started." };
  if (!journal.find(ticket.id)) {
    journal.add(ticket, { end: forgotten(journal, ticket) ?? end });
  } else if (!journal.withdraw(ticket.id, end) && !cancel.onlyIfUnstarted) {
    journal.requestStop(ticket.id, STOPPED_ON_REQUEST);
  }
  return ticket.id;
}

/** Ends every waiting job and marks every running one to be stopped, and forgets the hosts that were asked for. */
export function cancelEverything(journal: Journal, reason: string): void {
  const waiting = [...journal.inState(JobState.AWAITING_APPROVAL), ...journal.inState(JobState.ACCEPTED)];
  for (const { id } of waiting) journal.withdraw(id, { state: JobState.STOPPED, reason });
  journal.sql("delete from approvals where host is not null").run();
  for (const { id } of journal.inState(JobState.RUNNING)) journal.requestStop(id, reason);
}

/** Returns a LOST end for a job that isn't in the journal but that this machine may have run anyway. */
function forgotten(journal: Journal, ticket: Ticket): JobEnd | undefined {
  const lost = (cause: string) => ({
    state: JobState.LOST,
    reason: `${cause}, so it can't tell whether or how the job ran. Check its effects before running it again.`,
  });
  if (ticket.journalId && ticket.journalId !== journal.id) return lost("The machine's journal was replaced");
  if (ticket.started) return lost("The machine's journal has no record of this started job");
  if (ticket.createdAt < journal.floor) return lost("The job is older than the machine's journal reaches");
  return undefined;
}

function unfit(journal: Journal, job: Job): JobEnd | undefined {
  const flaw = flawOf(job);
  if (flaw) return { state: JobState.FAILED, reason: flaw };
  const { jobs, bytes } = journal
    .sql(`select count(*) as jobs, total(length(offer)) as bytes from jobs where state = ${JobState.ACCEPTED}`)
    .get();
  const most = MAX_WAITING_JOBS + (job.operation.case === "command" ? 0 : ROOM_FOR_OTHER_JOBS);
  if (jobs < most && bytes < MAX_WAITING_BYTES) return undefined;
  return {
    state: JobState.FAILED,
    reason: `${jobs} jobs are already waiting on this machine. Try again once some have ended.`,
  };
}
