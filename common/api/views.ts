import { z } from "zod";
import { FOLDER_KINDS, JOB_STATES, REVIEWS, TASK_STATES, TOKEN_SCOPES, TRIGGER_STATES } from "./states.ts";

/** The shapes that the API answers with. Fields may be added, and never renamed or removed. */

const time = z.iso.datetime();

export const isoTime = (ms: number) => new Date(ms).toISOString();
export const optionalTime = (ms: number | null) => (ms === null ? undefined : isoTime(ms));

export interface Page<Item> {
  items: Item[];
  next?: string | undefined;
}

export const ErrorView = z
  .object({
    error: z.object({
      code: z.string(),
      message: z.string(),
      fields: z
        .array(z.object({ name: z.string(), problem: z.string() }))
        .optional()
        .describe("What is wrong with each refused field."),
    }),
  })
  .meta({ id: "ErrorView" });

export const InviteView = z
  .object({
    id: z.string().describe("Names the invite without giving it away."),
    invite: z.string(),
    install: z
      .string()
      .describe("A line for sh, zsh or PowerShell that installs the daemon, and pairs it with this invite."),
    expiresAt: time,
    addresses: z.array(z.string()),
    url: z.string(),
  })
  .meta({ id: "InviteView" });
export type InviteView = z.infer<typeof InviteView>;

export const InviteStateView = z
  .object({
    state: z.enum(["open", "used", "expired"]),
    machine: z.string().optional().describe("The machine that it paired."),
  })
  .meta({ id: "InviteStateView" });
export type InviteStateView = z.infer<typeof InviteStateView>;

export const TokenView = z
  .object({
    name: z.string(),
    scope: z.enum(TOKEN_SCOPES),
    createdAt: time,
    usedAt: time.optional().describe("When it was last used, to within an hour."),
  })
  .meta({ id: "TokenView" });
export type TokenView = z.infer<typeof TokenView>;

export const MachineView = z
  .object({
    name: z.string(),
    online: z.boolean(),
    since: time.describe("When it last came online or went offline."),
    version: z.string().optional(),
    platform: z.string().optional(),
    hostname: z.string().optional(),
    workspaces: z.array(z.string()),
    sandbox: z.string().optional().describe("bubblewrap, seatbelt or none."),
    allowsUnconfined: z.boolean().describe("With no sandbox, jobs run there without asking."),
    secrets: z.array(z.object({ name: z.string(), hosts: z.array(z.string()) })),
    paused: z.boolean().describe("Its owner has paused it there. Jobs wait."),
    policyProblem: z
      .string()
      .optional()
      .describe("What is wrong with its policy. New jobs wait until that is corrected."),
    needsUpgrade: z.boolean().describe("Its daemon runs commands, but is too old for tasks."),
  })
  .meta({ id: "MachineView" });
export type MachineView = z.infer<typeof MachineView>;

export const JobView = z
  .object({
    id: z.string(),
    machine: z.string(),
    state: z.enum(JOB_STATES),
    exitCode: z.int().optional(),
    reason: z.string().optional(),
    kind: z
      .string()
      .describe("command, read, write, edit, input, output, resize, folderWork, attach, discard or adopted"),
    summary: z.string().describe("The start of its command, or its path."),
    scope: z.string().describe("Its task's id, or `direct`."),
    chore: z.boolean().describe("It tends a task's folder, runs another agent, or carries what a person typed."),
    input: z.enum(["terminal", "pipe"]).optional().describe("How a command that hasn't ended takes input, if it does."),
    stopping: z.boolean().describe("A stop is on its way to the machine."),
    outputBytes: z.int(),
    createdAt: time,
    endedAt: time.optional(),
  })
  .meta({ id: "JobView" });
export type JobView = z.infer<typeof JobView>;

/** A line of a job's output in its NDJSON form. `data` is base64. */
export type OutputLine = { offset: number; data: string };

export const TaskView = z
  .object({
    id: z.string(),
    title: z.string(),
    machine: z.string(),
    state: z.enum(TASK_STATES),
    awaitsApproval: z.boolean().describe("It waits for the user because of an approval, and not a question."),
    machineState: z.enum(["online", "paused", "offline", "revoked"]),
    cap: z.enum(["task", "day"]).optional().describe("The cap at which it is paused. Steering renews only its own."),
    instructions: z.int().describe("How many it has been given, with its brief. Each answer is one."),
    thread: z.string(),
    folder: z.string().optional(),
    preset: z.string(),
    place: z
      .object({ kind: z.enum(FOLDER_KINDS), path: z.string(), origin: z.string(), branch: z.string().optional() })
      .optional()
      .describe("Where it works, for as long as that folder exists."),
    changes: z
      .object({
        summary: z.string(),
        review: z.enum(REVIEWS),
        applied: z.boolean().describe("They are in the owner's checkout."),
        reverted: z.string().optional().describe("Files whose uncommitted changes, the owner's, they take out."),
        outcome: z.string().describe("What the owner was last told of them."),
        conflicts: z.boolean().describe("The last accept or apply met a conflict."),
        listed: z.boolean().describe("False if they couldn't be listed. A verdict then only tries that again."),
        pushed: z.boolean().describe("They are all on a remote, so accepting changes no file."),
        undoable: z.boolean().describe("They, or earlier changes of the task, can be taken out of the checkout."),
        job: z.string().optional().describe("The job that is working on them now."),
      })
      .optional()
      .describe("Of an ended task that changed something."),
    brief: z.string(),
    note: z.string().optional().describe("Its latest progress, its question, why it is paused, or its result."),
    plan: z.string().optional().describe("Its Worker's checklist."),
    trust: z.enum(["owner", "outsider"]),
    ahead: z.boolean().describe("The Router began it unasked."),
    createdAt: time,
    endedAt: time.optional(),
  })
  .meta({ id: "TaskView" });
export type TaskView = z.infer<typeof TaskView>;

export const VerdictView = TaskView.extend({
  job: JobView.optional().describe("The job that carries the verdict out, if it takes one."),
}).meta({ id: "VerdictView" });
export type VerdictView = z.infer<typeof VerdictView>;

export const FileView = z
  .object({
    id: z.string(),
    task: z.string(),
    name: z.string(),
    size: z.int(),
    createdAt: time,
  })
  .meta({ id: "FileView" });
export type FileView = z.infer<typeof FileView>;

export const MessageFile = z
  .object({
    id: z.string().describe("For /v1/files/{id}."),
    name: z.string(),
    size: z.int(),
  })
  .meta({ id: "MessageFile" });
export type MessageFile = z.infer<typeof MessageFile>;

export const MessageView = z
  .object({
    position: z.int(),
    from: z.enum(["user", "agent"]),
    text: z.string(),
    files: z.array(MessageFile).optional().describe("What was attached to it, or what a task handed over with it."),
    at: time,
  })
  .meta({ id: "MessageView" });
export type MessageView = z.infer<typeof MessageView>;

export const ReceiptView = z
  .object({
    id: z.string(),
    thread: z.string(),
    cursor: z.int().describe("Follow the feed from here to see all that the message causes."),
    refusal: z.string().optional().describe("Why the Router won't see it. The thread has been told the same."),
  })
  .meta({ id: "ReceiptView" });
export type ReceiptView = z.infer<typeof ReceiptView>;

export const ProgressView = z
  .object({
    state: z
      .enum(TRIGGER_STATES)
      .describe("settled: it and all its tasks have been answered. stalled: the rest needs the owner."),
    tasks: z.array(z.string()),
    resting: z.array(z.string()).optional().describe("Those of its tasks that only wait while a background job runs."),
    waitsFor: z
      .enum(["answer", "approval", "machine"])
      .optional()
      .describe(
        "Set while it is `working`, but nothing moves until a question or approval is answered, or a machine is back.",
      ),
    outcome: z
      .enum(["failed", "cancelled"])
      .optional()
      .describe("Set if the model gave no answer, or if a task that was handed to another agent ended so."),
    cursor: z.int().describe("The feed up to here holds every reply so far."),
  })
  .meta({ id: "ProgressView" });
export type ProgressView = z.infer<typeof ProgressView>;
