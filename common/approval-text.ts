/** An approval as the owner is shown it, on the machine or at the brain: all that the job would do. */

import { type FolderWork, Land_Mode } from "./gen/farhand/v1/folder_pb.ts";
import { type Job, Trust } from "./gen/farhand/v1/job_pb.ts";
import { needsInWords } from "./needs.ts";
import { withCutSaid } from "./summary.ts";
import { exactLine } from "./visible.ts";

interface Particulars {
  fromOutsider?: boolean;
  operation?: string;
  folder?: string;
  file?: string;
  command?: string;
  secrets?: string[];
  takesInput?: boolean;
  content?: string;
  oldText?: string;
  newText?: string;
  input?: string;
  endsInput?: boolean;
}

interface Shown extends Particulars {
  id: string;
  job: string;
  machine: string;
  scope: string;
  needs: string[];
  exposedSecrets?: string[];
  expiresAt?: string;
}

/**
 * `path` is the path as the machine's check resolved it. `target` is the command that an input or output job refers to.
 */
export function particularsOf(job: Job, path: string, target: string | undefined): Particulars {
  return { ...operationOf(job, path, target && withCutSaid(target)), fromOutsider: job.trust !== Trust.OWNER };
}

export function targetOf({ operation }: Job): string | undefined {
  return operation.case === "input" || operation.case === "output" ? operation.value.jobId : undefined;
}

function operationOf({ operation: { case: operation, value } }: Job, path: string, target: string | undefined) {
  switch (operation) {
    case "command": {
      const { line: command, secrets, pty, takesInput } = value;
      return { operation, folder: path, command, secrets, takesInput: pty || takesInput };
    }
    case "write":
      return { operation, file: path, content: value.content };
    case "edit":
      return { operation, file: path, oldText: value.oldText, newText: value.newText };
    case "input":
      return { operation, command: target, input: textOf(value.data), endsInput: value.close };
    case "output":
      return { operation, command: target };
    case "folderWork":
      return { operation: "folder", folder: path, command: folderWorkInWords(value) };
    default:
      return { operation, file: path };
  }
}

function folderWorkInWords({ work }: FolderWork): string {
  if (work.case === "inPlaceMove") return `Farhand's folder program: ${work.value.undo ? "undo" : "apply"}`;
  const action =
    work.case === "land"
      ? Land_Mode[work.value.mode].toLowerCase()
      : work.case === "apply" && work.value.undo
        ? "undo"
        : work.case;
  return `Farhand's folder program: ${action}`;
}

/** Bytes that aren't UTF-8 are each shown as the character with that number, so that none is lost. */
function textOf(data: Uint8Array): string {
  const bytes = Buffer.from(data);
  return Buffer.from(bytes.toString()).equals(bytes) ? bytes.toString() : bytes.toString("latin1");
}

const field = (name: string, value: string | undefined) =>
  value ? [`  ${`${name}:`.padEnd(9)} ${exactLine(value)}`] : [];

/**
 * Prefixes each line of the job's text with a bar, so that none can pass for Farhand's own. The size of a long text
 * comes last, where it stays on screen.
 */
function block(name: string, text: string | undefined): string[] {
  if (text === undefined) return [];
  const lines = text.split("\n");
  const size = lines.length > 10 || text.length > 400 ? [`    (${lines.length} lines, ${text.length} characters)`] : [];
  return [`  ${name}:`, ...lines.map((line) => `    | ${exactLine(line)}`), ...size];
}

export function describeApproval(view: Shown, howToAnswer: string[]): string {
  const { id, operation, exposedSecrets = [] } = view;
  const notes = [
    exposedSecrets.length > 0 && `The command gets the real value of ${exposedSecrets.join(", ")}, and can leak it.`,
    view.takesInput && "The command takes input. Each piece of that will need approval too.",
    view.endsInput && "The command's input ends after this.",
    view.fromOutsider && "The job rests on an outsider's word, not on yours.",
  ];
  return [
    `Approval ${id}: ${operation ?? "command"} job ${view.job} of ${view.scope || "no task"}`,
    ...block(operation === "command" || operation === "folder" ? "Command" : "For the command", view.command),
    ...block("Input", view.input),
    ...block("New content", view.content),
    ...block("Replace", view.oldText),
    ...block("With", view.newText),
    ...field("Machine", view.machine),
    ...field("Folder", view.folder),
    ...field("File", view.file),
    ...field("Secrets", view.secrets?.join(", ")),
    ...field("Asks to", needsInWords(view.needs)),
    ...notes.flatMap((note) => field("Note", note || undefined)),
    ...field("Expires", view.expiresAt && new Date(view.expiresAt).toLocaleString()),
    ...howToAnswer.map((line) => `  ${line}`),
  ].join("\n");
}
