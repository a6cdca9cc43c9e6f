/** Calls out the autorun files that appeared while a task worked in place. */

import type { FolderOrder } from "../../../common/gen/farhand/v1/folder_pb.ts";
import { HELD_FOLDER, hasAutorunName } from "../../policy/autorun-files.ts";
import { recordedAutorun } from "../../policy/autorun-record.ts";
import { digestOf, type HeldFile, isHeld, originOf } from "../../policy/held-files.ts";
import { AutorunReview } from "../autorun-review.ts";
import { asText, type Name, statOf } from "../file-names.ts";
import { hiddenIn } from "../hidden.ts";
import type { Change } from "./changes.ts";
import { nameIn } from "./held.ts";
import { treeOf } from "./walk.ts";

const MAX_FILES_OF_A_FOLDER = 1000;
const HELD_IGNORE_LIST = new RegExp(`${HELD_FOLDER}\\w+/\\.gitignore$`);

/** Call this before the review reads any file, so that a file that changes meanwhile can't pass as reviewed. */
export const digestsOfHeld = (own: string) =>
  new Map(
    recordedAutorun(own)
      .filter(isHeld)
      .map((path) => [path, digestOf(path)]),
  );

interface Reviewed {
  changes: Change[];
  /** Whether the diff shows a change's text. */
  diffed(name: Name): boolean;
  digests: Map<string, string | undefined>;
}

/** In the result, `held` lists the held (quarantined) autorun files that the review shows in full. */
export function autorunInPlace(top: string, order: FolderOrder, { changes, diffed, digests }: Reviewed) {
  const review = new AutorunReview();
  const isHidden = hiddenIn(top, order);
  const listed = new Set(changes.map(({ name }) => name));
  const recorded = recordedAutorun(order.own).map((path) => ({ path, files: filesAt(top, nameIn(top, path)) }));
  // A command that is still running has not recorded all of its files.
  const byName = changes.filter(({ name, kind, after }) => kind === "file" && after && hasAutorunName(asText(name)));
  const unshown = new Set<Name>();
  for (const name of new Set([...recorded.flatMap(({ files }) => files), ...byName.map(({ name }) => name)])) {
    if (HELD_IGNORE_LIST.test(name)) continue;
    const remark = listed.has(name) ? "not in the diff" : "undo leaves it";
    // Git's settings may hold a token.
    const isPrivate = isHidden(name) || /(^|\/)\.git\/(.*\/)?config[^/]*$/.test(name);
    if (diffed(name)) review.add(name);
    else if (isPrivate) review.add(name, `${remark}, and it may hold a credential, so open it yourself`);
    else if (review.show(name, [top, name], remark, "")) continue;
    if (!diffed(name)) unshown.add(name);
  }

  const held: HeldFile[] = [];
  for (const { path, files } of recorded.filter(({ path, files }) => isHeld(path) && files.length > 0)) {
    // The folder program can't write a repository's hooks.
    const isHook = path.includes("/.git/");
    // Restoring a link would activate its target, which the review doesn't show.
    const isShown = files.every((name) => !unshown.has(name) && statOf(top, name)?.isFile());
    const digest = isShown && !isHook ? digests.get(path) : undefined;
    const origin = nameIn(top, originOf(path));
    review.add(
      origin,
      digest ? "held, and accepting puts it in force" : "held until you run `farhand-daemon put-back` on it",
    );
    if (digest) held.push({ held: path, digest });
  }
  return { review, held };
}

function filesAt(top: string, name: Name): Name[] {
  const stats = statOf(top, name);
  const names: Name[] = [];
  for (const entry of stats ? treeOf(top, { name, stats }) : []) {
    if (names.length >= MAX_FILES_OF_A_FOLDER) return [name, ...names];
    if (!entry.stats.isDirectory()) names.push(entry.name);
  }
  return names;
}
