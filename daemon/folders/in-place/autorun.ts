/** Calls out the autorun files that appeared while a task worked in place. */

import type { FolderOrder } from "../../../common/gen/farhand/v1/folder_pb.ts";
import { hasAutorunName } from "../../policy/autorun-files.ts";
import { recordedAutorun } from "../../policy/autorun-record.ts";
import { onDisk } from "../../policy/raw-path.ts";
import { relativeName } from "../../policy/real-path.ts";
import { AutorunReview } from "../autorun-review.ts";
import { asText, type Name, statOf } from "../file-names.ts";
import { hiddenIn } from "../hidden.ts";
import type { Change } from "./changes.ts";
import { treeOf } from "./walk.ts";

const MAX_FILES_OF_A_FOLDER = 1000;

/** `diffed` are the changes whose text the diff shows. */
export function autorunInPlace(top: string, order: FolderOrder, changes: Change[], diffed: (name: Name) => boolean) {
  const review = new AutorunReview();
  const isHidden = hiddenIn(top, order);
  const listed = new Set(changes.map(({ name }) => name));
  const recorded = recordedAutorun(order.own).map((path) =>
    Buffer.from(onDisk(relativeName(top, path))).toString("latin1"),
  );
  // A command that is still running, or whose keeper was killed, has recorded nothing.
  const byName = changes.filter(({ name, kind, after }) => kind === "file" && after && hasAutorunName(asText(name)));
  for (const name of new Set([...recorded.flatMap((name) => filesAt(top, name)), ...byName.map(({ name }) => name)])) {
    const remark = listed.has(name) ? "not in the diff" : "undo leaves it";
    // Git's settings may hold a token.
    const isPrivate = isHidden(name) || /(^|\/)\.git\/(.*\/)?config[^/]*$/.test(name);
    if (diffed(name)) review.add(name);
    else if (isPrivate) review.add(name, `${remark}, and it may hold a credential, so open it yourself`);
    else review.show(name, [top, name], remark, "");
  }
  return review;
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
