import { basename, isAbsolute, join } from "node:path";
import { FolderKind } from "../../common/gen/farhand/v1/folder_pb.ts";
import { type Command, type Job, JobState, Reach, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { MACOS_TRUST } from "../../common/needs.ts";
import { messageOf } from "../../common/problem.ts";
import type { JobEnd, JobRecord } from "../jobs/journal.ts";
import { stateFolders } from "../jobs/work-folders.ts";
import { attachmentsOf, reachOf } from "./own-folder.ts";
import { expandHome, type Policy } from "./policy.ts";
import { isWithin, loadProfile } from "./profile.ts";
import { beneath, contains, isFolder, nativePath, realPath } from "./real-path.ts";
import { trace } from "./trace.ts";
import { workspaceRoots } from "./workspace-roots.ts";

const FOLDER_WORK_SECONDS = 15 * 60;

/** Something that the owner must approve before the job starts. */
export type Need =
  "unconfined" | "no-undo" | "workspaces" | typeof MACOS_TRUST | `profile:${string}` | `secret:${string}`;

type Refused = { kind: "refused"; end: JobEnd & { reason: string } };
type Granted = {
  kind: "granted";
  path?: string;
  timeoutSeconds?: number;
  profile: string;
  confined: boolean;
  needs: Need[];
};
export type Verdict = Granted | Refused;

interface Machine {
  policy: Policy;
  /** FARHAND_HOME, which is closed to jobs even inside a workspace. */
  home: string;
  /** "none" if no sandbox works here. */
  sandbox: { kind: string };
  findJob(id: string): JobRecord | undefined;
}

const denied = (reason: string): Refused => ({ kind: "refused", end: { state: JobState.DENIED, reason } });
const failed = (reason: string): Refused => ({ kind: "refused", end: { state: JobState.FAILED, reason } });

/** The one policy check. Every job passes it just before its launch, and gets no more than the verdict grants. */
export function checkJob(job: Job, machine: Machine): Verdict {
  const { operation } = job;
  const ofProfile = checkProfile(job, machine);
  const verdict = ofProfile.kind === "granted" && job.trust !== Trust.OWNER ? checkOutsider(job, ofProfile) : ofProfile;
  if (verdict.kind === "refused") return verdict;
  switch (operation.case) {
    case "command":
      return checkCommand(operation.value, job, machine, verdict);
    case "read":
    case "write":
    case "edit": {
      const path = checkPath(operation.value.path, job, machine);
      return typeof path === "string" ? { ...verdict, path } : path;
    }
    case "input":
    case "resize":
    case "output": {
      const target = machine.findJob(operation.value.jobId);
      if (!target?.isCommand || target.scope !== job.scope) {
        return failed(`The machine has no command ${operation.value.jobId} in this scope.`);
      }
      // Output and resize jobs need no approval. The brain can already fetch any job's output, and a terminal's size is
      // harmless.
      return operation.case === "input" ? verdict : { ...verdict, needs: [] };
    }
    case "folderWork": {
      const { work } = operation.value;
      const withoutUndo: Need[] = work.case === "prepare" && work.value.inPlace?.withoutUndo ? ["no-undo"] : [];
      const needs = [...verdict.needs, ...withoutUndo];
      return checkStart(".", FOLDER_WORK_SECONDS, job, machine, { ...verdict, needs });
    }
    case "attach":
    case "discard":
      return { ...verdict, needs: [] };
    case undefined:
      return failed("The job has no operation.");
  }
}

/**
 * An outsider's job gets its scope's folder and nothing else. A task that the owner began in place may later read an
 * outsider's text. Such a task has no other folder, so each of its jobs then needs approval.
 */
function checkOutsider({ operation, reach, clone }: Job, verdict: Granted): Verdict {
  const ifApproved: Granted = { ...verdict, needs: [...verdict.needs, "workspaces"] };
  if (operation.case === "folderWork") {
    // The folder program runs none of the task's code, and only `prepare` gives the task access to anything.
    const { work } = operation.value;
    if (work.case !== "prepare" || reach === Reach.OWN_FOLDER_ONLY) return verdict;
    return work.value.committedOnly || work.value.wanted === FolderKind.SCRATCH ? verdict : ifApproved;
  }
  if (!["command", "read", "write", "edit"].includes(operation.case ?? "")) return verdict;
  if (reach === Reach.IN_PLACE) return ifApproved;
  if (reach === Reach.OWN_FOLDER_ONLY && !clone?.readable.length) return verdict;
  return denied("Work that rests on an outsider's word gets only its own folder. Ask the owner to start a new task.");
}

function checkProfile({ operation, profile, trust }: Job, { policy, home, sandbox }: Machine): Verdict {
  const ofCommand = operation.case === "command" ? operation.value.profile : "";
  const addsTrustService = ofCommand === MACOS_TRUST;
  if (addsTrustService && trust !== Trust.OWNER) {
    return denied("Work that rests on an outsider's word can't use macOS's check of certificates.");
  }
  const name = (!addsTrustService && ofCommand) || profile;
  try {
    const standing = loadProfile(policy.profile, home);
    const asked = name ? loadProfile(name, home) : standing;
    const confined = asked.confined && sandbox.kind !== "none";
    // `allow_unconfined` applies only where the machine confines nothing by default. It doesn't let a job leave a
    // sandbox that works.
    const allowed = policy.allowUnconfined && (sandbox.kind === "none" || !standing.confined);
    // If a job asks for a stricter profile than the default, it must not run unconfined without approval.
    const unmet = asked.confined && !isWithin(standing, asked);
    const needs: Need[] = [];
    if (!confined && (!allowed || unmet)) needs.push("unconfined");
    if (confined && !isWithin(asked, standing)) needs.push(`profile:${asked.name}`);
    if (confined && addsTrustService && !standing.macos.trustService) needs.push(MACOS_TRUST);
    return { kind: "granted", profile: asked.name, confined, needs };
  } catch (error) {
    return denied(messageOf(error).replace("\n", " "));
  }
}

function checkCommand(command: Command, job: Job, machine: Machine, verdict: Granted): Verdict {
  const { secrets, timeoutSeconds: limit } = machine.policy;
  const needs = [...verdict.needs];
  for (const name of new Set(command.secrets)) {
    const secret = Object.hasOwn(secrets, name) ? secrets[name] : undefined;
    if (!secret) return denied(`This machine has no secret named "${name}". Run the command without it.`);
    const isAllowed = job.trust === Trust.OWNER || secret.outsiders;
    if (isAllowed === false) {
      return denied(
        `The secret ${name} is kept from work that rests on an outsider's word. Ask the owner to start a new task.`,
      );
    }
    if (isAllowed === "ask" || secret.approval || secret.exposed) needs.push(`secret:${name}`);
  }
  const timeoutSeconds = Math.min(command.timeoutSeconds || limit, limit);
  return checkStart(command.cwd || ".", timeoutSeconds, job, machine, { ...verdict, needs });
}

function checkStart(cwd: string, timeoutSeconds: number, job: Job, machine: Machine, verdict: Granted): Verdict {
  const path = checkPath(cwd, job, machine);
  if (typeof path !== "string") return path;
  // A clone's folders aren't checked here, because only the keeper sees a clone as its jobs do.
  if (!job.clone && !isFolder(path)) return failed(`The command can't start in ${path}: there is no such folder.`);
  return { ...verdict, path, timeoutSeconds };
}

/** Only bubblewrap can show a clone at the path of the owner's checkout. */
export const keepsPath = (sandbox: Machine["sandbox"]) => sandbox.kind === "bubblewrap";

/** Returns the real path. The keeper decides what is hidden or protected there, at the moment of use. */
function checkPath(asked: string, job: Job, { policy: { workspaces }, home, sandbox }: Machine): string | Refused {
  if (workspaces.length === 0) {
    return denied("This machine has no workspace. Its owner can add one with `farhand-daemon workspace add DIR`.");
  }
  const listing = `The machine's workspaces are: ${workspaces.join(", ")}.`;
  const { ownFolder: own, clone } = reachOf(job, home, keepsPath(sandbox));
  const inWorkspace = (path: string) => workspaceRoots(workspaces).some(({ real }) => contains(real, path));
  let wanted = expandHome(nativePath(asked));
  if (clone) {
    if (inWorkspace(clone.original)) return beneath(join(clone.path, job.folder), wanted);
    return denied(`${clone.original} is no longer in a workspace. ${listing}`);
  }
  if (!isAbsolute(wanted)) {
    const folder = findFolder(job.folder, workspaces);
    if (!folder) return failed(`There is no folder "${job.folder || workspaces[0]}" in a workspace. ${listing}`);
    wanted = beneath(folder, wanted);
  }
  try {
    const path = realPath(wanted);
    if ((own && contains(own, path)) || contains(attachmentsOf(job.scope, home), path)) return path;
    const isState = stateFolders(home).some((folder) => contains(trace(folder).real, path));
    if (isState) return denied(`"${asked}" is in Farhand's own state, which no job may touch.`);
    if (inWorkspace(path)) return path;
    const name = asked === "." ? job.folder || asked : asked;
    return denied(`"${name}" leads outside the workspaces. ${listing}`);
  } catch (error) {
    return failed(`Can't follow the path "${asked}": ${messageOf(error)}.`);
  }
}

function findFolder(folder: string, workspaces: string[]): string | undefined {
  if (!folder) return workspaces.slice(0, 1).find(isFolder);
  const children = workspaces.map((workspace) => beneath(workspace, expandHome(nativePath(folder))));
  const namesakes = workspaces.flatMap((workspace) => {
    const [name, ...rest] = folder.split("/");
    return name === basename(workspace) ? [[workspace, ...rest].join("/")] : [];
  });
  return [...children, ...namesakes].find(isFolder);
}
