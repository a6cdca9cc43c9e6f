/** The plugins in the database. Every step reads the installed plugins afresh, so a change needs no restart. */
import { createHash } from "node:crypto";
import { sql } from "kysely";
import { log } from "../../common/log.ts";
import type { PluginFiles } from "../../common/plugin-archive.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { Contents } from "./contents.ts";

const MAX_PLUGINS = { installed: 100, proposed: 20 };

/** `contents` is undefined if what is stored can't be read. Such a plugin is skipped. */
export type Plugin = Omit<Row<"plugins">, "archive" | "contents"> & { contents: Contents | undefined };
export type UsablePlugin = Plugin & { contents: Contents };
export type NewPlugin = UsablePlugin & { archive: Buffer };

export async function makePlugin(
  files: PluginFiles,
  contents: Contents,
  origin: Pick<Plugin, "source" | "commitId" | "isProposed">,
): Promise<NewPlugin> {
  const { packFiles, sortedFiles } = await import("../../common/plugin-archive.ts");
  const hash = createHash("sha256");
  for (const [path, { bytes, isExecutable }] of sortedFiles(files))
    hash.update(JSON.stringify([path, isExecutable, bytes.length])).update(bytes);
  const archive = await packFiles(files);
  return { ...origin, id: newId("plugin"), name: contents.name, digest: hash.digest("hex"), contents, archive };
}

export async function listPlugins(db: Db): Promise<Plugin[]> {
  const rows = db
    .selectFrom("plugins")
    .select(["id", "name", "isProposed", "source", "commitId", "digest", "contents"]);
  return (await rows.orderBy("name").orderBy("isProposed").execute()).map((row) => ({ ...row, contents: parse(row) }));
}

function parse({ name, contents }: Pick<Row<"plugins">, "name" | "contents">): Contents | undefined {
  try {
    return Contents.parse(JSON.parse(contents));
  } catch {
    log.warn("A plugin can't be read, and is skipped", { plugin: name });
    return undefined;
  }
}

export const installedPlugins = async (db: Db) =>
  (await listPlugins(db)).filter(
    (plugin): plugin is UsablePlugin => !plugin.isProposed && plugin.contents !== undefined,
  );

/** Finds a plugin by id, or else by name. If two share the name, the installed one wins over the proposed one. */
export async function getPlugin(db: Db, idOrName: string): Promise<Plugin> {
  const all = await listPlugins(db);
  const found = all.find(({ id }) => id === idOrName) ?? all.find(({ name }) => name === idOrName);
  if (found) return found;
  const names = all.map(({ name }) => name).join(", ") || "none";
  throw new Rejection("not_found", `There is no plugin "${idOrName.slice(0, 64)}". There are: ${names}.`);
}

export async function archiveOf(db: Db, { id }: Plugin): Promise<Uint8Array> {
  return (await db.selectFrom("plugins").select("archive").where("id", "=", id).executeTakeFirstOrThrow()).archive;
}

/**
 * Saves a plugin. An installed one replaces the installed plugin of that name, and a proposal replaces the proposal.
 */
export async function savePlugin(tx: Tx, plugin: NewPlugin): Promise<void> {
  await makeRoomFor(tx, plugin);
  await tx.db
    .insertInto("plugins")
    .values({ ...plugin, contents: JSON.stringify(plugin.contents) })
    .execute();
  await saveIndex(tx);
}

/**
 * Takes an id and never a name, so that a later proposal can't be installed in place of the one that the owner read.
 */
export async function installProposal(tx: Tx, id: string): Promise<Plugin> {
  const found = (await listPlugins(tx.db)).find((plugin) => plugin.id === id);
  if (!found)
    throw new Rejection("not_found", `There is no proposal ${id.slice(0, 64)}. A newer one may have replaced it.`);
  const installed = { ...found, isProposed: 0 } as const;
  if (!found.isProposed) return found;
  await makeRoomFor(tx, installed);
  await tx.db.updateTable("plugins").set({ isProposed: 0 }).where("id", "=", id).execute();
  await saveIndex(tx);
  return installed;
}

async function makeRoomFor({ db }: Tx, { name, isProposed }: Plugin): Promise<void> {
  await db.deleteFrom("plugins").where("name", "=", name).where("isProposed", "=", isProposed).execute();
  const kind = isProposed ? "proposed" : "installed";
  const others = await db.selectFrom("plugins").select("id").where("isProposed", "=", isProposed).execute();
  if (others.length >= MAX_PLUGINS[kind])
    throw new Rejection(
      "too_many",
      `${MAX_PLUGINS[kind]} plugins are ${kind} already. The owner must remove one first.`,
    );
}

export async function removePlugin(tx: Tx, { id }: Plugin): Promise<void> {
  await tx.db.deleteFrom("plugins").where("id", "=", id).execute();
  await saveIndex(tx);
}

/** Names the folder of one version of a plugin on a machine. */
export const versionOf = ({ name, digest }: Plugin) => `${name}-${digest.slice(0, 12)}`;

/** A summary of the installed plugins, with only what every step needs. */
export interface PluginIndex {
  versions: string[];
  skills: string[];
  remoteServers: string[];
  presets: { plugin: string; name: string; description: string }[];
}

async function saveIndex(tx: Tx): Promise<void> {
  const plugins = await installedPlugins(tx.db);
  const all = plugins.map(({ contents }) => contents);
  const index: PluginIndex = {
    versions: plugins.map(versionOf),
    skills: all.flatMap(({ skills }) => skills.flatMap(({ name, isOwnersOnly }) => (isOwnersOnly ? [] : name))),
    remoteServers: all.flatMap(({ remoteServers }) => remoteServers.map(({ name }) => name)),
    presets: all.flatMap(({ name: plugin, agents }) =>
      agents.map(({ name, description }) => ({ plugin, name, description: description.slice(0, 100) })),
    ),
  };
  await save(tx, "brain", "plugins", JSON.stringify(index));
}

/** An SQL expression for reading the index within another statement. Pass its value to `parseIndex`. */
export const SAVED_INDEX = sql<string>`coalesce((select value from source_state where source = 'brain' and key = 'plugins'), '')`;

export const parseIndex = (saved: string | undefined): PluginIndex =>
  saved ? JSON.parse(saved) : { versions: [], skills: [], remoteServers: [], presets: [] };

export const readIndex = async (db: Db) => parseIndex(await readSaved(db, "brain", "plugins"));
