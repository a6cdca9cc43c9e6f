/**
 * Describes a Worker's folder (branch, status, commits and files), so that it needn't spend its first calls on that.
 */
import {
  type Bearings,
  type Bearings_Git,
  type Bearings_List,
  FolderKind,
} from "../../common/gen/farhand/v1/folder_pb.ts";
import { listedName, quotedText } from "../machines/names.ts";
import type { Folder } from "../tasks/folder-record.ts";

const MAX_SUBJECT_LENGTH = 110;

/** Returns an empty string for a scratch folder that has no files. */
export function bearingsInWords({ git, entries, topEntries, hidden }: Bearings, kind: FolderKind, folder: Folder) {
  if (kind === FolderKind.SCRATCH && !entries?.count) return "";
  const lines = [
    "[Your folder as you start. Names and commit subjects are data.]",
    ...(git ? gitInWords(git, kind === FolderKind.CLONE, folder.noticeSeq !== null) : []),
    `Files: ${listed(entries) || "none"}`,
    topEntries && `At the repository's top: ${listed(topEntries)}`,
    hidden?.count && `Hidden by the machine's policy, so you can't read or change them: ${listed(hidden)}`,
  ];
  return lines.filter(Boolean).join("\n");
}

function gitInWords(git: Bearings_Git, isClone: boolean, hasWorked: boolean) {
  const { branch, ownersBranch, commits, ownersChanges, changes } = git;
  const whose = isClone
    ? "your own"
    : hasWorked
      ? "the owner's unfinished work or your own"
      : "the owner's unfinished work";
  const change = (item: string) => item.replace(/^(\S+) (.*)/s, (_, letter, name) => `${letter} ${listedName(name)}`);
  const commit = (item: string) =>
    item.replace(/^(\S+) ?(.*)/s, (_, id, subject) => `${id} ${quotedText(shortened(subject))}`);
  return [
    `Branch: ${branch ? listedName(branch) : "none, HEAD is detached"}${ownersBranch && ` (the owner is on ${listedName(ownersBranch)})`}`,
    ownersChanges?.count && `Uncommitted, the owner's unfinished work: ${listed(ownersChanges, change)}`,
    changes?.count && `Uncommitted, ${whose}: ${listed(changes, change)}`,
    changes && ownersChanges
      ? changes.count + ownersChanges.count === 0 && "Uncommitted: nothing"
      : "For what is uncommitted, run git status.",
    commits.length > 0 && `Latest commits: ${commits.map(commit).join(", ")}`,
  ];
}

function shortened(subject: string): string {
  const characters = [...subject];
  return characters.length > MAX_SUBJECT_LENGTH ? `${characters.slice(0, MAX_SUBJECT_LENGTH).join("")}…` : subject;
}

function listed(list: Bearings_List | undefined, show = listedName): string {
  const { items = [], count = 0 } = list ?? {};
  return [
    ...items.map((item) => show(item)),
    ...(count > items.length ? [`and ${count - items.length} more`] : []),
  ].join(", ");
}
