import type { ApprovalView } from "../../../common/api/approval-views.ts";
import type { NoteView } from "../../../common/api/memory-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import type { IncidentView, ProposalView } from "../../../common/api/watchdog-views.ts";
import { get, type Page } from "./api.ts";

const list = async <Item>(path: string) => (await get<Page<Item>>(path)).items;

export type Needs = Awaited<ReturnType<typeof loadNeeds>>;

/** Loads everything that is waiting for the owner, and the open tasks that aren't. */
export async function loadNeeds() {
  const [open, results, approvals, incidents, proposals, notes] = await Promise.all([
    list<TaskView>("/tasks?open=true&limit=100"),
    list<TaskView>("/tasks?review=true&limit=100"),
    list<ApprovalView>("/approvals"),
    list<IncidentView>("/incidents?limit=50"),
    list<ProposalView>("/proposals?limit=50"),
    list<NoteView>("/notes"),
  ]);
  const isHeld = ({ state, awaitsApproval }: TaskView) =>
    state === "paused" || (state === "waiting_user" && !awaitsApproval);
  const waiting = {
    approvals: approvals.filter(({ decision }) => !decision),
    held: open.filter(isHeld),
    results,
    incidents: incidents.filter(({ state }) => state !== "closed"),
    proposals: proposals.filter(({ state }) => state === "open"),
    notes: notes.filter(({ state }) => state === "proposed"),
  };
  // Answered approvals are waiting for their machines, not for the owner.
  const answered = approvals.filter(({ decision }) => decision);
  return {
    ...waiting,
    answered,
    count: Object.values(waiting).flat().length,
    running: open.filter((task) => !isHeld(task)),
  };
}
