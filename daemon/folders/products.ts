/** Finds a task's products: the git-ignored files that it made or changed in its clone, such as a report. */

import { mkdirSync, readdirSync, type Stats, statSync } from "node:fs";
import { overlaysOf } from "../policy/overlay-record.ts";
import type { IsAutorun } from "./autorun.ts";
import { isCache } from "./caches.ts";
import { copyEntry, fileAt, hasPlainWay } from "./copy.ts";
import { type Name, nameOf, parentOf, pathOf, statOf } from "./file-names.ts";
import type { IsHidden } from "./hidden.ts";
import { SETUP_MARK } from "./project-files.ts";
import { scratchFolder } from "./raw-git.ts";
import { storedFiles } from "./stored-files.ts";
import type { Trees } from "./trees.ts";

const MAX_PRODUCTS = 1000;
const MAX_BROUGHT_BYTES = 256 * 2 ** 20;
const MAX_ENTRIES_SEARCHED = 300_000;

export interface Product {
  /** Relative to the top of the clone. */
  name: Name;
  /** Where it is on the disk: in the clone, or in an overlay's store. */
  folder: string;
  inFolder: Name;
  /** It is an autorun file, and the review shows all of it. */
  isShown?: boolean;
  /** Differs once the file has been written again. */
  stamp?: string;
}

const stampOf = ({ size, ctimeMs }: Stats) => `${size} ${ctimeMs}`;

/** A product is read from the disk when it lands, and by then it may no longer be what was reviewed. */
export function hasChanged({ folder, inFolder, stamp }: Product): boolean {
  const stats = fileAt(folder, inFolder);
  return stamp !== undefined && (!stats || stampOf(stats) !== stamp);
}

/**
 * `ignored` are relative to the top of the clone. A file counts as the task's if it changed after the clone was ready.
 */
export function productsIn(top: string, own: string, ignored: Name[]): Product[] {
  const { prepared, ready } = storedFiles(own);
  const timeOf = (file: string) => statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  // What the project's setup script made isn't the task's.
  const since = Math.max(timeOf(prepared) ?? timeOf(ready) ?? 0, statOf(top, SETUP_MARK)?.mtimeMs ?? 0);
  const products: Product[] = [];
  let searched = 0;
  const isInCache = (name: Name): boolean => name !== "" && (isCache(top, name) || isInCache(parentOf(name)));

  function visit(folder: string, inFolder: Name, name: Name): void {
    const stats = statOf(folder, inFolder);
    if (!stats || products.length >= MAX_PRODUCTS || ++searched > MAX_ENTRIES_SEARCHED || isCache(folder, inFolder))
      return;
    if (!stats.isDirectory()) {
      if ((stats.isFile() || stats.isSymbolicLink()) && stats.ctimeMs > since)
        products.push({ name, folder, inFolder, stamp: stampOf(stats) });
      return;
    }
    for (const child of childrenOf(pathOf(folder, inFolder))) visit(folder, `${inFolder}/${child}`, `${name}/${child}`);
  }

  const overlays = overlaysOf(own);
  const isOverlaid = (name: Name) => overlays.some(({ path }) => `${name}/`.startsWith(nameOf(`${path}/`)));
  for (const name of ignored.map((name) => name.replace(/\/$/, "")))
    if (!isInCache(name) && !isOverlaid(name)) visit(top, name, name);
  for (const { path, store, isCache } of overlays) if (!isCache) visit(store, "upper", nameOf(path));
  return products;
}

/**
 * Adds products to a tree of the owner's files. An ignored file that the owner already has is replaced only if it is in
 * `replaceable`. An autorun file is added only if the review showed it. Returns the tree, and the products that stay in
 * the clone.
 */
export async function addProducts(
  { top, trees, isHidden, isAutorun }: { top: string; trees: Trees; isHidden: IsHidden; isAutorun: IsAutorun },
  tree: string,
  products: Product[],
  clone: string,
  replaceable: Name[],
) {
  const staged = scratchFolder();
  const [brought, left]: [Name[], Name[]] = [[], []];
  let room = MAX_BROUGHT_BYTES;
  const isInSubmodule = (name: Name): boolean =>
    name !== "" && (!!statOf(top, `${name}/.git`) || isInSubmodule(parentOf(name)));
  for (const product of products) {
    const { name, folder, inFolder, isShown } = product;
    const stats = fileAt(folder, inFolder);
    if (!stats) continue;
    const copyTo = (place: string) => {
      mkdirSync(pathOf(place, parentOf(name)), { recursive: true });
      copyEntry(pathOf(folder, inFolder), pathOf(place, name), stats);
    };
    if (
      stats.size > room ||
      hasChanged(product) ||
      isHidden(name) ||
      (isAutorun(name) && !isShown) ||
      (statOf(top, name) && !replaceable.includes(name)) ||
      !hasPlainWay(top, name) ||
      isInSubmodule(parentOf(name))
    ) {
      left.push(name);
      // Copy it out of the overlay's store, because the owner will look for it in the clone.
      if (folder !== clone && !statOf(clone, name) && hasPlainWay(clone, name)) copyTo(clone);
      continue;
    }
    room -= stats.size;
    copyTo(staged);
    // A server that the task left running may still be writing to the file.
    (hasChanged(product) ? left : brought).push(name);
  }
  return { tree: brought.length > 0 ? await trees.edit(tree, [], { top: staged, names: brought }) : tree, left };
}

function childrenOf(folder: string | Buffer): Name[] {
  try {
    return readdirSync(folder, "latin1").sort();
  } catch {
    // The task has made the folder unreadable.
    return [];
  }
}
