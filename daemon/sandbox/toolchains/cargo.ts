import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import { publicAddress } from "../../processes/registry-variables.ts";
import { cargoHome } from "./owner-folders.ts";
import { parsed, type Setup, type Sources, stringOf, type Table, tableOf } from "./setup.ts";

/** Cargo accepts a replacement for crates.io only from a config file. */
export function cargoSetup({ read }: Sources): Setup {
  const owners = parsed(parse, read(join(cargoHome(), "config")) || read(join(cargoHome(), "config.toml")));
  const registries = eachOf(owners.registries, ({ index }) => ({ index: publicAddress(index) }));
  const mirrors = eachOf(owners.source, ({ registry }) => ({ registry: publicAddress(registry) }));
  const known = (name: unknown) => [mirrors, registries].some((table) => Object.hasOwn(table, stringOf(name) ?? ""));
  // A replacement by a folder of the owner's is left out, because jobs can't read that folder.
  const source = eachOf(owners.source, (table) => ({
    registry: publicAddress(table.registry),
    "replace-with": known(table["replace-with"]) ? table["replace-with"] : undefined,
  }));
  const header = "# Farhand writes this file before each job. A project's settings go in its .cargo/config.toml.\n";
  return { cacheFiles: { "cargo/config.toml": header + stringify({ registries, source }) } };
}

/** Applies `keep` to each nested table, and drops the tables that end up empty. */
function eachOf(tables: unknown, keep: (table: Table) => Table): Table {
  const kept = Object.entries(tableOf(tables)).map(([name, table]) => [name, keep(tableOf(table))] as const);
  return Object.fromEntries(kept.filter(([, table]) => Object.values(table).some(Boolean)));
}
