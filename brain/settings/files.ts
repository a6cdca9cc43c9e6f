import { readFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../common/problem.ts";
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
    /** These three are how clients on the same computer find the brain, and know it over HTTPS. */
    certificate: join(folder, "certificate.pem"),
    token: join(folder, "token"),
    url: join(folder, "url"),
    /** The model that was chosen in the dashboard, with its key. */
    model: join(folder, "model.toml"),
    prices: join(home, "prices.toml"),
    /** Written by `farhand login`. */
    login: join(home, "login.toml"),
  };
}

export function databaseOf({ home, values }: Settings): Location {
  const url = values.database_url;
  return url ? { engine: "postgres", url } : { engine: "sqlite", path: brainFiles(home).database };
}

export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8").trim() || undefined;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}
