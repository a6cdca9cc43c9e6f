/** The model that was chosen in the dashboard. It counts only while the settings name none, and never mixes with them. */
import { stringify } from "smol-toml";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";
import { ModelChoice } from "../models/choice.ts";
import { ModelFailure } from "../models/model.ts";
import { createModel } from "../models/provider.ts";
import { Rejection } from "../store/rejection.ts";
import type { Values } from "./definitions.ts";
import { brainFiles } from "./files.ts";
import type { Settings } from "./load.ts";
import { chooseModels } from "./models.ts";

const TRIAL = { prompt: "Answer with one word.", tools: [], messages: [{ role: "user" as const, text: "Say OK." }] };

/** A model for each role, or what to set so that there is one. */
export function modelsOf({ home, values }: Settings): ReturnType<typeof chooseModels> {
  const set = chooseModels(values);
  const path = brainFiles(home).model;
  const saved = typeof set === "string" ? readTomlFile(path) : undefined;
  if (!saved) return set;
  const { data: choice } = ModelChoice.safeParse(saved);
  if (!choice) throw new Problem(`${path} is damaged.`, "Delete it, and choose a model again.");
  return modelsFor(values, choice);
}

function modelsFor(values: Values, { api, key, url, name }: ModelChoice) {
  const others = Object.entries(values).filter(([setting]) => !/\.(api|key|url|model)$/.test(setting));
  const chosen = {
    "model.api": api,
    "model.key": key,
    "model.url": url?.replace(/\/+$/, ""),
    "router.model": name,
    "worker.model": name,
  };
  return chooseModels({ ...(Object.fromEntries(others) as Values), ...chosen }, {});
}

/** Saves it only if every model that it means has answered. */
export async function saveModel({ home, values }: Settings, choice: ModelChoice, signal: AbortSignal): Promise<void> {
  const models = modelsFor(values, choice);
  if (typeof models === "string") throw new Rejection("invalid", "Give a key, or the URL of a server that needs none.");
  for (const model of new Map([models.router, models.worker].map((one) => [one.name, one])).values()) {
    await createModel(model)(TRIAL, signal).catch((error) => {
      throw error instanceof ModelFailure ? new Rejection("invalid", error.message.split("\n")[0] ?? "") : error;
    });
  }
  writePrivateFile(brainFiles(home).model, `${stringify(choice)}\n`);
}
