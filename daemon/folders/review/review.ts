/** Answers a ReviewQuery for every kind of folder. See review.proto. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import {
  type Compare,
  Compare_Purpose,
  FolderKind,
  type FolderOrder,
} from "../../../common/gen/farhand/v1/folder_pb.ts";
import { type Review, type ReviewQuery, ReviewSchema } from "../../../common/gen/farhand/v1/review_pb.ts";
import { Problem } from "../../../common/problem.ts";
import { hasAutorunName } from "../../policy/autorun-files.ts";
import { hiddenTest } from "../../policy/hidden-names.ts";
import { writePatch } from "../compare.ts";
import { asText, type Name, pathOf, statOf } from "../file-names.ts";
import { changesInPlace, isReviewedInPlace } from "../in-place/review.ts";
import { LOCKFILE } from "../overview.ts";
import { hasChanged, type Product } from "../products.ts";
import { scratchFolder } from "../raw-git.ts";
import { storedFiles } from "../stored-files.ts";
import { readSealed, requireReviewed, reviewId } from "../work.ts";
import { type Entry, entryOf, type Outline } from "./entry.ts";
import { filesOfCommit } from "./history.ts";
import { Page } from "./lines.ts";
import { newFile } from "./new-files.ts";
import { filesOfPatch } from "./patch-files.ts";

const MAX_FILES = 10_000;
/** Limits on the diffs that are sent along with the file list. The rest are requested one file at a time. */
const UNFOLDED = { files: 60, lines: 3000, bytes: 400_000, linesOfOne: 400, bytesOfOne: 50_000 };
const IGNORED = "Git ignores this file. It is brought only if you have none of that name.";
const CHANGED_SINCE = "It has changed since the task ended, so it stays in the clone.";

interface Changes {
  id: string;
  outline: Outline;
  files(): Promise<Entry[]>;
}

export async function review(compare: Compare, query: ReviewQuery, order: FolderOrder, top: string): Promise<Review> {
  const matches = hiddenTest(order.hiddenPatterns);
  const isHidden = (name: Name) =>
    asText(name)
      .split("/")
      .some((_, at, parts) => matches(parts.slice(0, at + 1).join("/"), at < parts.length - 1));
  const { id, outline, files } = await changesOf(compare, order, top, isHidden);
  requireReviewed(query.id, id);
  const commit = outline.commits?.find(({ id }) => id === query.commit);
  if (query.commit && !commit) throw new Problem("The task no longer has that commit.");
  const entries = await (commit ? filesOfCommit({ top, own: order.own }, commit, isHidden) : files());
  const result = create(ReviewSchema, { id, fileCount: entries.length });

  if (query.path) {
    const entry = entries.find(({ file }) => file.path === query.path);
    if (!entry) throw new Problem("That file is no longer among the changes.");
    await unfold(entry, query.skip);
    return { ...result, files: [entry.file] };
  }
  entries.sort((one, other) => (one.name < other.name ? -1 : 1));
  result.files = entries.slice(query.skip, query.skip + MAX_FILES).map(({ file }) => file);
  if (query.skip > 0) return result;
  await unfoldSmall(entries.slice(0, MAX_FILES));
  const { others: _, ...about } = outline;
  return commit ? result : create(ReviewSchema, { ...about, id, files: result.files, fileCount: entries.length });
}

async function unfold({ file, read }: Entry, skip = 0): Promise<void> {
  const page = new Page(skip);
  await read?.(page);
  file.hunks = page.hunks;
}

async function unfoldSmall(entries: Entry[]): Promise<void> {
  const room = { ...UNFOLDED };
  for (const entry of entries) {
    const { name, bytes, file } = entry;
    const fits =
      file.lineCount <= Math.min(room.lines, room.linesOfOne) && bytes <= Math.min(room.bytes, room.bytesOfOne);
    if (file.lineCount === 0 || !fits || LOCKFILE.test(name)) continue;
    await unfold(entry);
    room.lines -= file.lineCount;
    room.bytes -= bytes;
    if (--room.files === 0) return;
  }
}

async function changesOf(
  compare: Compare,
  order: FolderOrder,
  top: string,
  isHidden: (name: Name) => boolean,
): Promise<Changes> {
  const [{ kind, purpose }, { own }] = [compare, order];
  const isSealed = purpose === Compare_Purpose.SHOW_SEALED;
  async function filesOf(patch: string, { others = [] }: Outline, products: Product[] = []) {
    const entries = new Map((await filesOfPatch(patch)).map((entry) => [entry.name, entry]));
    for (const product of products.filter(({ name }) => !entries.has(name))) {
      const { name, folder, inFolder } = product;
      const remarks = [hasChanged(product) ? CHANGED_SINCE : IGNORED];
      entries.set(name, await newFile(name, [folder, inFolder], remarks, isHidden(name)));
    }
    for (const { name, oldName: _, ...fields } of others) {
      const known = entries.get(name)?.file;
      if (known) Object.assign(known, fields, { remarks: [...known.remarks, ...(fields.remarks ?? [])] });
      else entries.set(name, entryOf(name, fields));
    }
    return [...entries.values()];
  }

  if (kind === FolderKind.SCRATCH) return { id: "", outline: {}, files: () => scratchFiles(top, isHidden) };
  if (isReviewedInPlace(compare, own)) {
    const { patch, outline } = await changesInPlace(order, isSealed);
    return { id: "", outline, files: () => filesOf(patch, outline) };
  }
  const [stored, sealed] = [storedFiles(own), readSealed(own)];
  if (isSealed && sealed && existsSync(stored.outline)) {
    const outline: Outline = JSON.parse(readFileSync(stored.outline, "utf8"));
    return { id: reviewId(sealed), outline, files: () => filesOf(stored.patch, outline, sealed.products) };
  }
  // Version 0.1.0 stored only a patch. For in-place work, undo and apply use that patch, so it is shown. A clone is
  // sealed again when it lands.
  if (isSealed && kind !== FolderKind.CLONE) {
    const entries = await filesOfPatch(stored.patch);
    const autorun = entries.filter(({ name }) => hasAutorunName(asText(name))).map(({ file: { path } }) => ({ path }));
    return { id: "", outline: { autorun }, files: async () => entries };
  }
  const patch = join(scratchFolder(), "patch");
  const found = await writePatch({ top, own, kind }, patch);
  const { outline, products } = found;
  return { id: isSealed ? reviewId(found) : "", outline, files: () => filesOf(patch, outline, products) };
}

async function scratchFiles(top: string, isHidden: (name: Name) => boolean, folder: Name = ""): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (const child of readdirSync(pathOf(top, folder), "latin1")) {
    const name = folder + child;
    if (!statOf(top, name)?.isDirectory()) entries.push(await newFile(name, [top, name], [], isHidden(name)));
    else for (const entry of await scratchFiles(top, isHidden, `${name}/`)) entries.push(entry);
  }
  return entries;
}
