import { basename, resolve } from "node:path";
import type { FolderWork } from "../../common/gen/farhand/v1/folder_pb.ts";
import {
  type Attach,
  type Clone,
  type Job,
  Reach,
  type Resize,
  type Ticket,
} from "../../common/gen/farhand/v1/job_pb.ts";
import {
  ID_PATTERN,
  MAX_ATTACHMENT_BYTES,
  MAX_COMMAND_BYTES,
  MAX_READABLE_FOLDERS,
  MAX_TERMINAL_SIZE,
} from "../../common/limits.ts";

const MAX_PATH_LENGTH = 4096;

/** A frame too malformed to answer with a report. The link that carried it is dropped. */
export class MalformedFrame extends Error {}

export function checkedTicket(ticket: Ticket | undefined): Ticket {
  if (!ticket) throw new MalformedFrame("a job has no ticket");
  if (!ID_PATTERN.test(ticket.id)) {
    throw new MalformedFrame(`${JSON.stringify(ticket.id.slice(0, 80))} is not a valid job id`);
  }
  if (ticket.createdAt >= Number.MAX_SAFE_INTEGER) {
    throw new MalformedFrame(`job ${ticket.id} has an impossible creation time`);
  }
  return ticket;
}

/** Why the job can't be carried out under any policy. */
export function flawOf({ scope, folder, reach, clone, operation }: Job): string | undefined {
  if (scope && !ID_PATTERN.test(scope)) return "The job's scope is not a valid id.";
  if (!scope && (reach || operation.case === "discard")) return "A job with no scope has no folder of its own.";
  if (clone && (reach !== Reach.OWN_FOLDER_ONLY || !isSound(clone))) return "The job's clone is not valid.";
  switch (operation.case) {
    case undefined:
      return "The job has no operation that this machine knows. If the brain is newer, upgrade the daemon.";
    case "command":
      return lineFlaw(operation.value.line) ?? pathFlaw(folder) ?? pathFlaw(operation.value.cwd);
    case "read":
    case "write":
    case "edit":
      return operation.value.path ? (pathFlaw(folder) ?? pathFlaw(operation.value.path)) : "The path is empty.";
    case "input":
    case "output":
      return targetFlaw(operation.value.jobId);
    case "resize":
      return targetFlaw(operation.value.jobId) ?? sizeFlaw(operation.value);
    case "folderWork":
      if (!namesSoundScopes(operation.value)) return "The earlier scopes that it names are not valid.";
      return reach && !clone ? pathFlaw(folder) : "The folder program needs the whole of the scope's folder.";
    case "attach":
      return scope && isSoundPiece(operation.value) ? undefined : "The attachment's scope, name or size is not valid.";
    case "discard":
      return undefined;
  }
}

function isSound({ name, original, readable }: Clone): boolean {
  const isPlain = (path: string) => !pathFlaw(path) && resolve(path) === path;
  const isName = !pathFlaw(name) && basename(resolve("/", name)) === name && name !== "";
  return isName && readable.length <= MAX_READABLE_FOLDERS && [original, ...readable].every(isPlain);
}

function namesSoundScopes({ work }: FolderWork): boolean {
  const scopes = work.case === "prepare" ? work.value.earlier : [];
  return scopes.length <= MAX_READABLE_FOLDERS && scopes.every((scope) => ID_PATTERN.test(scope));
}

function isSoundPiece({ name, offset, data }: Attach): boolean {
  return /^[^/\\:\0]{0,254}[^/\\:\0. ]$/.test(name) && offset + data.length <= MAX_ATTACHMENT_BYTES;
}

const targetFlaw = (id: string) => (ID_PATTERN.test(id) ? undefined : "The job that it names is not a valid id.");

function sizeFlaw({ columns, rows }: Resize): string | undefined {
  const fits = [columns, rows].every((size) => size >= 1 && size <= MAX_TERMINAL_SIZE);
  return fits ? undefined : `A terminal has from 1 to ${MAX_TERMINAL_SIZE} columns and rows.`;
}

function lineFlaw(line: string): string | undefined {
  if (!line.trim()) return "The command is empty.";
  if (line.includes("\0")) return "The command contains a NUL character, which no shell accepts.";
  if (Buffer.byteLength(line) <= MAX_COMMAND_BYTES) return undefined;
  return `The command is longer than ${MAX_COMMAND_BYTES / 1024} KiB. Write it to a file and run that.`;
}

function pathFlaw(path: string): string | undefined {
  if (path.includes("\0")) return "A path can't contain a NUL character.";
  return path.length > MAX_PATH_LENGTH ? `A path can't be longer than ${MAX_PATH_LENGTH} characters.` : undefined;
}
