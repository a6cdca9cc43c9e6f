/** Which of the owner's files stay out of a clone. */
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import type { FolderOrder } from "../../common/gen/farhand/v1/folder_pb.ts";
import { hiddenTest, UNSEARCHED } from "../policy/hidden-names.ts";
import { contains, relativeName } from "../policy/real-path.ts";
import type { Setting } from "../sandbox/git-config-text.ts";
import { asText, type Name, parentOf } from "./file-names.ts";

export type IsHidden = (name: Name, isFolder?: boolean) => boolean;

/**
 * Returns a test for hidden files in the repository at `top`. It goes by name, so it covers files that only git has.
 */
export function hiddenIn(top: string, { workspaces, hiddenPatterns, hiddenPaths, own }: FolderOrder): IsHidden {
  const matches = hiddenTest(hiddenPatterns);
  const prefixes = workspaces
    .filter((root) => contains(root, top))
    .map((root) => (root === top ? "" : `${relativeName(root, top)}/`));
  const covered = new Set(
    [...hiddenPaths, own].filter((path) => contains(top, path)).map((path) => relativeName(top, path)),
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

const PLACEHOLDER = "This file is hidden by the policy of this machine.";

/** A filter that checks a hidden file out as a placeholder, and lets no other content be committed under its name. */
export const HIDING_FILTER: Setting[] = [
  ["filter.farhand-hidden.smudge", `echo ${PLACEHOLDER}`],
  [
    "filter.farhand-hidden.clean",
    `f() { [ "$(cat)" = "${PLACEHOLDER}" ] && git cat-file blob ":$1" || { echo "$1 is hidden, so it can't be committed here." >&2; exit 1; }; }; f %f`,
  ],
  ["filter.farhand-hidden.required", "true"],
];

/**
 * Gives tracked hidden files the hiding filter. Otherwise git would show their content in diffs, and write it into the
 * clone at the next checkout that changes them.
 */
export function withholdContents(top: string, hidden: Name[]): void {
  const octal = (byte: string) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`;
  const patternOf = (name: Name) => `"/${name.replace(/[[\]*?\\]/g, "\\$&").replace(/[^ -~]|["\\]/g, octal)}"`;
  const lines = hidden.map((name) => `\n${patternOf(name)} filter=farhand-hidden -diff`);
  if (lines.length > 0) appendFileSync(join(top, ".git", "info", "attributes"), `${lines.join("")}\n`);
}
