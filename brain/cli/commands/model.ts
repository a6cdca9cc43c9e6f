import { connect } from "../../../clients/typescript/node-transport.ts";
import type { ModelView, TrialView } from "../../../common/api/dashboard-views.ts";
import { printListing } from "../../../common/command-line.ts";
import { MODEL_CHANGED, PRICE_SOURCES, SAVED_STANDINGS } from "../../../common/model-words.ts";
import { Problem } from "../../../common/problem.ts";
import { readSecret } from "../../../common/read-secret.ts";
import { visibleText } from "../../../common/visible.ts";
import { DEFINITIONS } from "../../settings/definitions.ts";
import { findEndpoint } from "../../settings/endpoint.ts";
import { parseSetting } from "../../settings/load.ts";

/** Longer than the brain's own timeout for testing a model. */
const SILENCE_MS = 150_000;

const findBrain = () => connect(findEndpoint(), SILENCE_MS);

export async function show({ json }: { json?: boolean }): Promise<void> {
  const view = await findBrain().get<ModelView>("/v1/model");
  if (json) console.log(JSON.stringify(view));
  else print(view);
}

function print({ items, saved, problem }: ModelView): void {
  const lines = items.flatMap(({ role, name, api, url, hasKey, from, price, fallbacks }) => [
    `${role}: ${name} (${from.name ? `from ${from.name}` : "the default"})`,
    `  provider   ${api}${url ? ` at ${url}` : ""}${(from.url ?? from.api) ? ` (from ${from.url ?? from.api})` : ""}`,
    `  key        ${hasKey ? `from ${from.key}` : "none"}`,
    `  price      ${PRICE_SOURCES[price ?? "unknown"]}`,
    ...(fallbacks.length > 0 ? [`  fallbacks  ${fallbacks.join(", ")}`] : []),
  ]);
  if (saved) lines.push("", SAVED_STANDINGS[saved]);
  if (saved === "overriding") lines.push("`farhand model reset` goes back to them.");
  console.log(visibleText(problem ?? lines.join("\n")));
}

export async function test({ json }: { json?: boolean }): Promise<void> {
  const { items } = await findBrain().post<{ items: TrialView[] }>("/v1/model/test");
  printListing(items, {
    json,
    empty: "",
    columns: {
      ROLE: ({ role }) => role,
      MODEL: ({ name }) => name,
      RESULT: ({ ok, detail }) => (ok ? detail : "Failed."),
    },
  });
  for (const warning of new Set(items.flatMap(({ warning }) => warning ?? []))) console.error(visibleText(warning));
  const failures = new Set(items.filter(({ ok }) => !ok).map(({ detail }) => detail));
  if (failures.size > 0) throw new Problem([...failures].join("\n\n"));
}

export async function set(
  name: string | undefined,
  options: { api?: string; url?: string; role?: string },
): Promise<void> {
  const { api, role } = options;
  const url = options.url && parseSetting(DEFINITIONS["model.url"], options.url, "--url");
  if (!name && !api && !url)
    throw new Problem("Name a model, or give --api or --url.", "See `farhand model set --help`.");
  const typed = api || url ? await readSecret("API key (Enter if it needs none, or the brain has it): ") : "";
  await change({ name, api, url, role, key: typed.trim() ? checkedKey(typed) : undefined });
}

export async function key({ role }: { role?: string }): Promise<void> {
  await change({ role, key: checkedKey(await readSecret("API key: ")) });
}

const checkedKey = (typed: string) => parseSetting(DEFINITIONS["model.key"], typed, "The key");

async function change(body: object): Promise<void> {
  if (process.stderr.isTTY) console.error("Trying it with a short call. Ctrl-C cancels.");
  const view = await findBrain().post<ModelView>("/v1/model", body);
  console.log(`${MODEL_CHANGED}\n`);
  print(view);
  if (view.warning) console.error(`\n${visibleText(view.warning)}`);
}

export async function reset(): Promise<void> {
  await findBrain().delete("/v1/model");
  await show({});
}
