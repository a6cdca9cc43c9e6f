import { join } from "node:path";
import { clientFiles } from "../../clients/typescript/find-brain.ts";
import type { Location } from "../store/store.ts";
import type { Settings } from "./load.ts";

/** Where the `farhand` command keeps things under FARHAND_HOME. */
export function brainFiles(home: string) {
  const folder = join(home, "brain");
  return {
    folder,
    database: join(folder, "brain.db"),
    lock: join(folder, "lock"),
    watchdogLock: join(folder, "watchdog.lock"),
    watchdogState: join(folder, "watchdog.json"),
    ...clientFiles(home),
    /** The model that was chosen in the dashboard, with its key. */
    model: join(folder, "model.toml"),
    prices: join(home, "prices.toml"),
  };
}

export function databaseOf({ home, values }: Settings): Location {
  const url = values.database_url;
  return url ? { engine: "postgres", url } : { engine: "sqlite", path: brainFiles(home).database };
}
