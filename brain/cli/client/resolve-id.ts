import { type Client, withQuery } from "../../../clients/typescript/client.ts";
import type { CandidateView, IdSet } from "../../../common/api/id-views.ts";
import { pickId } from "../../../common/pick-id.ts";
import { Problem } from "../../../common/problem.ts";
import { isWholeId } from "../../store/ids.ts";

const SETS: Record<IdSet, { noun: string; none: string }> = {
  task: { noun: "task", none: "There are no tasks yet. Start one with `farhand ask`." },
  "open-task": { noun: "task", none: "No task is open. `farhand tasks` lists those that have ended." },
  "changed-task": { noun: "task", none: "No task has changes. `farhand tasks` lists them all." },
  "task-to-review": { noun: "task", none: "No task awaits your review. `farhand tasks` lists them all." },
  "applied-task": { noun: "task", none: "No task has changes in your files. `farhand tasks` lists them all." },
  job: { noun: "job", none: "No command has run yet." },
  "open-job": { noun: "job", none: "No command is running. `farhand jobs` lists those that have ended." },
  file: { noun: "file", none: "No task has handed you a file." },
  session: { noun: "session", none: "There are no sessions." },
  note: { noun: "note", none: "There are no notes." },
  proposal: { noun: "proposal", none: "There are no proposals." },
};

/**
 * Expands an ID prefix, or no ID at all, to the one whole ID that matches. Text that matches nothing is returned
 * unchanged, so that the route it is sent to reports it as not found.
 */
export async function resolveId(client: Client, set: IdSet, given: string | undefined): Promise<string> {
  // An unset shell variable must not pick a task.
  if (given === "") throw new Problem("The ID is empty.", "Give an ID or its start, or leave the argument out.");
  if (given !== undefined && (isWholeId(given) || !/^[\w-]{1,64}$/.test(given))) return given;
  const candidates = await client.list<CandidateView>(withQuery("/v1/ids", { set, prefix: given }));
  const id = pickId(SETS[set].noun, given, candidates) ?? given;
  if (id === undefined) throw new Problem(SETS[set].none);
  return id;
}

/** For an option that narrows a list, where no ID means all of them. */
export const resolveFilter = async (client: Client, set: IdSet, given: string | undefined) =>
  given === undefined ? undefined : resolveId(client, set, given);
