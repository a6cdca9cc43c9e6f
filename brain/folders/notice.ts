/** What a Worker is told of its folder. */
import { FolderKind, type Prepared } from "../../common/gen/farhand/v1/folder_pb.ts";
import { branchOf, type Folder } from "../tasks/folder-record.ts";
import { inPlaceInWords } from "./in-place-notice.ts";

interface Terms {
  isThrowaway: boolean;
  isCommittedOnly: boolean;
  readsWorkspaces: boolean;
}

export function folderNotice(folder: Folder, prepared: Prepared, terms: Terms): string {
  const { path, top, origin, keepsPath, notes, rules, skills } = prepared;
  const shown = keepsPath ? origin + path.slice(top.length) : path;
  const skillLines = skills.map(({ name, description, path }) => `${name}: ${description} (${path})`);
  return [
    `[Your folder: ${shown}, ${[placeInWords(folder, prepared, terms), ...notes].join("\n")}]`,
    ...rules.map(({ path, text, isCut }) => {
      const rest = isCut ? "\n[Read the file for the rest.]" : "";
      return `[The project's rules, from ${path}. Follow them where your brief doesn't say otherwise.]\n${text}${rest}`;
    }),
    ...(skills.length > 0
      ? [["[The project's skills. Read a skill's file before you do what it covers.]", ...skillLines].join("\n")]
      : []),
  ].join("\n\n");
}

function placeInWords(folder: Folder, prepared: Prepared, terms: Terms): string {
  const { isThrowaway, isCommittedOnly, readsWorkspaces } = terms;
  const { kind, origin, keepsPath, hasUncommitted, ignored, linked } = prepared;
  if (kind === FolderKind.SCRATCH)
    return `a scratch one. The workspaces are ${readsWorkspaces ? "read-only" : "out of reach"}.`;
  if (kind !== FolderKind.CLONE) return inPlaceInWords(prepared);
  const sentences = [
    `in your own clone of ${origin}, on branch ${branchOf(folder)}.`,
    keepsPath
      ? "You see it at the checkout's path, but nothing that you write reaches the owner's."
      : "Leave the original alone.",
    hasUncommitted &&
      "The owner's uncommitted changes are here too, and are left out of your commits. Only if asked to commit them, first run git config farhand.commitOwnersWork true.",
    ignored.length > 0 && `What git ignores is here too, and yours to change, such as ${ignored.join(", ")}.`,
    isCommittedOnly && "It has only what is committed.",
    readsWorkspaces && linked.length > 0 && `You can also read ${linked.join(", ")}.`,
    readsWorkspaces && "To read another folder of a workspace, use access {folder}.",
    !isThrowaway && "The owner reviews your commits and other changes, and accepts them.",
  ];
  return sentences.filter(Boolean).join(" ");
}
