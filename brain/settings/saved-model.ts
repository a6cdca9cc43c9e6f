/**
 * Stores the models that the owner chose with `farhand model` or the dashboard. A single brain uses a private file, so
 * that a backup holds no key. Replicas share only their database, so they use a row.
 */
import { existsSync, readFileSync, rmSync } from "node:fs";
import { parse, stringify } from "smol-toml";
import { z } from "zod";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { Problem } from "../../common/problem.ts";
import { decodeSavedText } from "../../common/toml-file.ts";
import { ModelChoice } from "../models/choice.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Tx } from "../store/store.ts";
import { brainFiles } from "./files.ts";
import type { Settings } from "./load.ts";

const ByRole = z.strictObject({
  /** A digest of the settings' models when the choice was made. Without it, any model in the settings wins. */
  overrides: z.string().optional(),
  router: ModelChoice.optional(),
  worker: ModelChoice.optional(),
  watchdog: ModelChoice.optional(),
});
export type SavedModels = z.infer<typeof ByRole>;

/** Version 0.1.0 saved one choice for every role. */
const Saved = ByRole.or(ModelChoice.transform((choice): SavedModels => ({ router: choice, worker: choice })));

/** Empty if nothing is saved. */
export function readModelFile(home: string): string {
  const path = brainFiles(home).model;
  return existsSync(path) ? decodeSavedText(readFileSync(path)) : "";
}

export async function readSavedText(db: Db, { home, values }: Settings): Promise<string> {
  return values.database_url ? ((await readSaved(db, "brain", "models")) ?? "") : readModelFile(home);
}

export function parseSaved(text: string, { home }: Settings): SavedModels {
  try {
    return Saved.parse(parse(text));
  } catch {
    // The parser's message would quote the key.
    throw new Problem(`${brainFiles(home).model} is damaged.`, "Delete it, and choose a model again.");
  }
}

export const saveInDatabase = (tx: Tx, text: string) => save(tx, "brain", "models", text);

/** Call it last in a transaction, because a file can't be rolled back. */
export async function writeSaved(tx: Tx, { home, values }: Settings, saved: SavedModels): Promise<void> {
  const text = Object.keys(saved).length > 0 ? `${stringify(saved)}\n` : "";
  if (values.database_url) return saveInDatabase(tx, text);
  if (text) writePrivateFile(brainFiles(home).model, text);
  else rmSync(brainFiles(home).model, { force: true });
}
