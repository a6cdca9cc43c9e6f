/**
 * A clone may hold work that another clone holds too, because one task started from the other. Each piece of sealed work
 * is a layer with an id. A merge leaves out the layers that its target already has, so tasks can be accepted in any order.
 */
import { createHash } from "node:crypto";
import { basename } from "node:path";
import type { Trees } from "./trees.ts";
import type { Layer, Work } from "./work.ts";

/** The id of the top layer of a scope's sealed work. Sealing the same work again gives the same id. */
export function layerId(own: string, works: Work[]): string {
  const content = JSON.stringify(works.map(({ inner, head, files }) => [inner, head, files]));
  return `${basename(own)}/${createHash("sha256").update(content).digest("hex").slice(0, 16)}`;
}

/** The ids of all layers of a scope's sealed work. */
export const layerIds = (own: string, works: Work[]) => [
  ...new Set([...works.flatMap(({ layers = [] }) => layers.map(({ id }) => id)), layerId(own, works)]),
];

async function stack(trees: Trees, tree: string, layers: Layer[]): Promise<string> {
  let stacked = tree;
  for (const { base, files } of layers) stacked = (await trees.merge(base, stacked, files)).tree;
  return stacked;
}

/** The files that other scopes' layers change, and that this scope's work changes again or puts back. */
export async function reworkedFiles(trees: Trees, own: string, { layers = [], startFiles, files }: Work) {
  const others = layers.filter(({ id }) => !id.startsWith(`${basename(own)}/`));
  if (others.length === 0) return [];
  const given = await stack(trees, startFiles, others);
  const theirs = new Set((await trees.changes(startFiles, given)).map(({ name }) => name));
  return (await trees.changes(given, files)).map(({ name }) => name).filter((name) => theirs.has(name));
}

/** The base for merging the work `id` into a target that has the layers `present`. Undefined if it has none of the work's. */
export async function sharedBase(trees: Trees, work: Work, id: string, present: string[]) {
  if (present.includes(id)) return work.files;
  const shared = work.layers?.filter((layer) => present.includes(layer.id)) ?? [];
  return shared.length > 0 ? stack(trees, work.startFiles, shared) : undefined;
}

/**
 * The layers of the work `id`, oldest first, except those in `present`. `base` is the tree that the work starts from.
 */
export async function layersBeyond(trees: Trees, work: Work, id: string, base: string, present: string[]) {
  const { layers = [], startFiles, files } = work;
  const top = { id, files, base: layers.length > 0 ? await stack(trees, startFiles, layers) : base };
  const all = layers.some((layer) => layer.id === id) ? layers : [...layers, top];
  return all.filter((layer) => !present.includes(layer.id));
}
