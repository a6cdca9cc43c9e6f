/** What a Worker is told of its folder. */
import { FolderKind, type Prepared } from "../../common/gen/farhand/v1/folder_pb.ts";
import { visibleLine } from "../../common/visible.ts";
import { listedNames } from "../machines/names.ts";
import { branchOf, type Folder } from "../tasks/folder-record.ts";
import { bearingsInWords } from "./bearings-notice.ts";
import { inPlaceInWords } from "./in-place-notice.ts";

interface Terms {
  isThrowaway: boolean;
  isCommittedOnly: boolean;
  readsWorkspaces: boolean;
  /** The Worker's preset has the tool `use`. */
  hasUse: boolean;
}

export function folderNotice(folder: Folder, prepared: Prepared, terms: Terms): string {
  const { kind, path, top, origin, keepsPath, notes, rules, skills, bearings } = prepared;
  const shown = keepsPath ? origin + path.slice(top.length) : path;
  const skillLines = skills.map(({ name, description, path }) => visibleLine(`- ${name}: ${description} (${path})`));
  // A file name may contain a line break. The text after it must not look like a line from the system.
  const about = [`Your folder: ${shown}, ${placeInWords(folder, prepared, terms)}`, ...notes].map(visibleLine);
  // An outsider may have joined a task that began as the owner's, in a folder that shows the owner's work.
  const maySee = terms.readsWorkspaces || terms.isCommittedOnly;
  const described = bearings && maySee && bearingsInWords(bearings, kind, folder);
  return [
    `[${about.join("\n")}]`,
    ...(described ? [described] : []),
    ...rules.map(({ path, text, isCut }) => {
      const rest = isCut ? "\n[Read the file for the rest.]" : "";
      return `[The project's rules, from ${visibleLine(path)}. Follow them where your brief doesn't say otherwise.]\n${text}${rest}`;
    }),
    ...(skills.length > 0
      ? [["[The project's skills. Read a skill's file before you do what it covers.]", ...skillLines].join("\n")]
      : []),
  ].join("\n\n");
}

function placeInWords(folder: Folder, prepared: Prepared, terms: Terms): string {
  const { isThrowaway, isCommittedOnly, readsWorkspaces, hasUse } = terms;
  const { kind, origin, keepsPath, hasUncommitted, ignored, linked } = prepared;
  if (kind === FolderKind.SCRATCH)
    return `a scratch one. The workspaces are ${readsWorkspaces ? "read-only" : "out of reach"}.`;
  if (kind !== FolderKind.CLONE) return inPlaceInWords(prepared, hasUse);
  const sentences = [
    `in your own clone${keepsPath ? "" : ` of ${origin}`}${prepared.bearings?.git ? "" : `, on branch ${branchOf(folder)}`}.`,
    keepsPath
      ? "You see it at the checkout's path, but nothing that you write reaches the owner's."
      : "Leave the original alone.",
    hasUncommitted &&
      "The owner's uncommitted changes are here too, and are left out of your commits. Only if asked to commit them, first run git config farhand.commitOwnersWork true.",
    ignored.length > 0 && `What git ignores is here too, and yours to change, such as ${listedNames(ignored)}.`,
    isCommittedOnly && "It has only what is committed.",
    readsWorkspaces && linked.length > 0 && `You can also read ${listedNames(linked)}.`,
    readsWorkspaces && hasUse && "To read another folder of a workspace, use access {folder}.",
    !isThrowaway && "The owner reviews your commits and other changes, and accepts them.",
  ];
  return sentences.filter(Boolean).join(" ");
}
