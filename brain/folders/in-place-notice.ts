/** What a Worker that works in the owner's own folder is told of it. */
import { FolderKind, type Prepared } from "../../common/gen/farhand/v1/folder_pb.ts";
import { listedNames } from "../machines/names.ts";

export function inPlaceInWords({ kind, repositories, inPlace }: Prepared, hasUse: boolean): string {
  const { tooLarge = [], withoutUndo = [] } = inPlace ?? {};
  const sentences = [
    "in place.",
    kind === FolderKind.PLAIN &&
      repositories.length > 0 &&
      `Its repositories are read-only${hasUse ? ". To change one, first use checkout {folder} for a clone of your own" : ""}: ${listedNames(repositories)}.`,
    tooLarge.length > 0 && `Too large to back up for undo, and so read-only: ${listedNames(tooLarge)}.`,
    tooLarge.length > 0 &&
      hasUse &&
      "To change files there, use checkout {folder} with the smallest folder that you need. If that is still read-only, add undo: false, which asks the owner.",
    withoutUndo.length > 0 && `The owner lets you change ${listedNames(withoutUndo)}, where nothing can be undone.`,
  ];
  return sentences.filter(Boolean).join(" ");
}
