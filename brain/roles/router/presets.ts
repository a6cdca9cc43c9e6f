import { readIndex } from "../../plugins/plugins.ts";
import type { Db } from "../../store/store.ts";
import type { Preset } from "../../tasks/presets.ts";

/** How many of the plugins' presets are described to the Router. Later ones are only named. */
const MAX_DESCRIBED = 20;
const MAX_NAMED = 200;

/** A Router that outsiders talk to is told of no plugin. */
export async function presetsFact(db: Db, configured: Map<string, Preset>, isShared: boolean): Promise<string> {
  const added = isShared ? [] : (await readIndex(db)).presets;
  const isTaken = (name: string) => configured.has(name) || added.filter((one) => one.name === name).length > 1;
  const all = [
    ...[...configured].map(([name, { description }]) => ({ name, description })),
    ...added.slice(0, MAX_NAMED).map(({ plugin, name, description }, index) => ({
      name: isTaken(name) ? `${plugin}:${name}` : name,
      description: index < MAX_DESCRIBED && description,
    })),
  ];
  return `Presets: ${all.map(({ name, description }) => (description ? `${name} (${description})` : name)).join(", ")}`;
}
