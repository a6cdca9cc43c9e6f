import { basename, isAbsolute } from "node:path";
import { type Command, type Job, JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { messageOf } from "../../common/problem.ts";
import type { JobEnd, JobRecord } from "../jobs/journal.ts";
import { expandHome, isRoot, type Policy } from "./policy.ts";
import { beneath, contains, isFolder, realPath } from "./real-path.ts";

export type Verdict =
  { kind: "granted"; path?: string; timeoutSeconds?: number } | { kind: "refused"; end: JobEnd & { reason: string } };

interface Machine {
  policy: Policy;
  /** FARHAND_HOME, which is closed to jobs even inside a workspace. */
  home: string;
  findJob(id: string): JobRecord | undefined;
}

const denied = (reason: string): Verdict => ({ kind: "refused", end: { state: JobState.DENIED, reason } });
const failed = (reason: string): Verdict => ({ kind: "refused", end: { state: JobState.FAILED, reason } });

/** The one policy check. Every job passes it just before its launch, and gets no more than the verdict grants. */
export function checkJob(job: Job, machine: Machine): Verdict {
  const { operation } = job;
  switch (operation.case) {
    case "command":
      return checkCommand(operation.value, job, machine);
    case "read":
    case "write":
    case "edit":
      return checkPath(operation.value.path, job, machine);
    case "input":
    case "output": {
      const target = machine.findJob(operation.value.jobId);
      if (target?.isCommand && target.scope === job.scope) return { kind: "granted" };
      return failed(`The machine has no command ${operation.value.jobId} in this scope.`);
    }
    case undefined:
      return failed("The job has no operation.");
  }
}

function checkCommand(command: Command, job: Job, machine: Machine): Verdict {
  const [secret] = command.secrets;
  if (secret !== undefined) return denied(`This machine has no secret named "${secret}". Run the command without it.`);
  if (command.profile && command.profile !== "full") {
    return denied(`This machine has no sandbox, so it can't honour the profile "${command.profile}".`);
  }
  const verdict = checkPath(command.cwd || ".", job, machine);
  if (verdict.kind === "refused") return verdict;
  if (!verdict.path || !isFolder(verdict.path)) {
    return failed(`The command can't start in ${verdict.path}: there is no such folder.`);
  }
  const limit = machine.policy.timeoutSeconds;
  return { ...verdict, timeoutSeconds: Math.min(command.timeoutSeconds || limit, limit) };
}

function checkPath(asked: string, job: Job, { policy: { workspaces }, home }: Machine): Verdict {
  if (workspaces.length === 0) {
    return denied("This machine has no workspace. Its owner can add one with `farhand-daemon workspace add DIR`.");
  }
  const listing = `The machine's workspaces are: ${workspaces.join(", ")}.`;
  let wanted = expandHome(asked);
  if (!isAbsolute(wanted)) {
    const folder = findFolder(job.folder, workspaces);
    if (!folder) return failed(`There is no folder "${job.folder || workspaces[0]}" in a workspace. ${listing}`);
    wanted = beneath(folder, wanted);
  }
  try {
    const path = realPath(wanted);
    if (contains(realPath(home), path)) return denied(`"${asked}" is in Farhand's own state, which no job may touch.`);
    const roots = workspaces.filter(isFolder).map(realPath);
    if (roots.some((root) => !isRoot(root) && contains(root, path))) return { kind: "granted", path };
    const name = asked === "." ? job.folder || asked : asked;
    return denied(`"${name}" leads outside the workspaces. ${listing}`);
  } catch (error) {
    return failed(`Can't follow the path "${asked}": ${messageOf(error)}.`);
  }
}

function findFolder(folder: string, workspaces: string[]): string | undefined {
  if (!folder) return workspaces.slice(0, 1).find(isFolder);
  const children = workspaces.map((workspace) => beneath(workspace, expandHome(folder)));
  const namesakes = workspaces.flatMap((workspace) => {
    const [name, ...rest] = folder.split("/");
    return name === basename(workspace) ? [[workspace, ...rest].join("/")] : [];
  });
  return [...children, ...namesakes].find(isFolder);
}
