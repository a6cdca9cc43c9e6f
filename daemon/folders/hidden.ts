/** Which of the owner's files stay out of a clone. */
import { relative } from "node:path";
import type { FolderOrder } from "../../common/gen/farhand/v1/folder_pb.ts";
import { hiddenTest, UNSEARCHED } from "../policy/hidden-names.ts";
import { contains } from "../policy/real-path.ts";
import { asText, type Name, parentOf } from "./file-names.ts";

export type IsHidden = (name: Name, isFolder?: boolean) => boolean;

/** The test for the names of the repository at `top`. It goes by name, so it also covers files that only git has. */
export function hiddenIn(top: string, { workspaces, hiddenPatterns, hiddenPaths, own }: FolderOrder): IsHidden {
  const matches = hiddenTest(hiddenPatterns);
  const prefixes = workspaces
    .filter((root) => contains(root, top))
    .map((root) => (root === top ? "" : `${relative(root, top)}/`));
  const covered = new Set(
    [...hiddenPaths, own].filter((path) => contains(top, path)).map((path) => relative(top, path)),
  );
  const folders = new Map<Name, "hidden" | "unsearched" | "open">([["", "open"]]);

  function stateOf(folder: Name): "hidden" | "unsearched" | "open" {
    const known = folders.get(folder);
    if (known) return known;
    const isUnsearched =
      stateOf(parentOf(folder)) === "unsearched" || UNSEARCHED.has(folder.slice(folder.lastIndexOf("/") + 1));
    const state = isHidden(folder, true) ? "hidden" : isUnsearched ? "unsearched" : "open";
    folders.set(folder, state);
    return state;
  }

  function isHidden(name: Name, isFolder = false): boolean {
    const [around, text] = [stateOf(parentOf(name)), asText(name)];
    if (around === "hidden" || covered.has(text)) return true;
    return around === "open" && prefixes.some((prefix) => matches(prefix + text, isFolder));
  }
  return isHidden;
}
