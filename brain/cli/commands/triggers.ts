import { join } from "node:path";
import { withQuery } from "../../../clients/typescript/client.ts";
import { counted } from "../../../common/amounts.ts";
import type { LinkView } from "../../../common/api/dashboard-views.ts";
import type {
  CheckView,
  RefusedHookView,
  SourceView,
  TrialView,
  TriggerView,
} from "../../../common/api/trigger-views.ts";
import { printListing } from "../../../common/command-line.ts";
import { Problem } from "../../../common/problem.ts";
import { visibleLine } from "../../../common/visible.ts";
import { localZone } from "../../../common/zoned-time.ts";
import { configureSources } from "../../connectors/configure.ts";
import { checkSource } from "../../connectors/sources.ts";
import { loadSettings } from "../../settings/load.ts";
import { secretIn } from "../../settings/tables.ts";
import { findBrain } from "../client/connect.ts";
import { printQrCode } from "../client/qr-code.ts";

const SHOWN_LENGTH = 50;

const COLUMNS = {
  TIME: ({ receivedAt }: TriggerView) => receivedAt.slice(5, 16).replace("T", " "),
  THREAD: ({ thread }: TriggerView) => thread,
  FROM: ({ sender }: TriggerView) => sender,
  TEXT: ({ text }: TriggerView) => text.replace(/\s+/g, " ").slice(0, SHOWN_LENGTH),
  OUTCOME: ({ outcome }: TriggerView) => outcome,
};

interface Options {
  json?: boolean;
  limit: string;
  source?: string;
  thread?: string;
  false?: boolean;
  missed?: boolean;
  try?: string | true;
}

export async function triggers({ json, limit, source, thread, ...options }: Options): Promise<void> {
  if (options.try) return tryFile(options.try === true ? undefined : options.try, json);
  const suspect = options.false ? "false" : options.missed ? "missed" : undefined;
  const { items } = await findBrain().get<{ items: TriggerView[] }>(
    withQuery("/v1/triggers", { limit, source, thread, suspect }),
  );
  printListing(items, { json, empty: "There are no such triggers.", columns: { ...COLUMNS, WHY: ({ why }) => why } });
}

async function tryFile(file: string | undefined, json: boolean | undefined): Promise<void> {
  const { tables, values } = loadSettings({}, process.env, file);
  const body = { sources: tables.sources, policy: values["triggers.policy"] };
  const { tried, items } = await findBrain().post<TrialView>("/v1/triggers/trial", body);
  const columns = { ...COLUMNS, WOULD: ({ would }: TrialView["items"][number]) => would };
  printListing(items, {
    json,
    empty: "Nothing would change.",
    columns: { ...columns, BECAUSE: ({ because }) => because },
  });
  console.error(`${items.length} of ${tried} would go otherwise. The brain reads farhand.toml when it starts.`);
}

export async function sources({ json }: { json?: boolean }): Promise<void> {
  printListing(await findBrain().list<SourceView>("/v1/sources"), {
    json,
    empty: "The brain has no source. Add one to farhand.toml.",
    columns: {
      SOURCE: ({ name }) => name,
      TROUBLE: ({ trouble, since }) => (trouble ? `since ${since}: ${trouble}` : "none"),
    },
  });
  if (json) return;
  for (const { source = "an unknown hook", count, lastAt, why } of await findBrain().list<RefusedHookView>(
    "/v1/refused-hooks",
  ))
    console.error(visibleLine(`Refused ${counted(count, "request")} to ${source}, the last at ${lastAt}. ${why}`));
}

export async function check(name: string | undefined, { json }: { json?: boolean }): Promise<void> {
  const items =
    (await checkHere(name)) ?? (await findBrain().post<{ items: CheckView[] }>("/v1/sources/check", { name })).items;
  if (items.length === 0)
    throw new Problem(
      `There is no source${name ? ` "${name}"` : ""}.`,
      `Add it to ${join(loadSettings().home, "farhand.toml")}.`,
    );
  const columns = { SOURCE: ({ name }: CheckView) => name, RESULT: ({ ok }: CheckView) => (ok ? "ok" : "failed") };
  printListing(items, { json, empty: "", columns: { ...columns, DETAIL: ({ detail }) => detail } });
  if (items.some(({ ok }) => !ok)) throw new Problem("A source failed its check.", "Mend its settings or credentials.");
}

export async function pair(name: string): Promise<void> {
  const { url } = await findBrain().post<LinkView>(`/v1/sources/${encodeURIComponent(name)}/pairing-links`);
  console.log(url);
  printQrCode(url);
  console.error("\nOpen it on your phone within ten minutes, and press Start. Whoever does so counts as you.");
}

export async function unpair(name: string): Promise<void> {
  const path = `/v1/sources/${encodeURIComponent(name)}/accounts`;
  const { accounts } = await findBrain().delete<{ accounts: string[] }>(path);
  console.log(accounts.length > 0 ? `Unpaired ${accounts.join(", ")}.` : `No account was paired at ${name}.`);
}

/**
 * Checks the sources from this process. Returns undefined if their settings or secrets aren't available here, as when
 * the brain runs elsewhere or as a service.
 */
async function checkHere(only: string | undefined): Promise<CheckView[] | undefined> {
  const { sources } = loadSettings().tables;
  let configured: ReturnType<typeof configureSources>;
  try {
    configured = configureSources(sources, secretIn);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    console.error(`${error.message.split("\n")[0]} Asking the brain instead.`);
    return undefined;
  }
  const chosen = configured.filter(({ name }) => (only ?? name) === name);
  if (configured.length === 0) return undefined;
  return Promise.all(chosen.map(async ({ name, connect }) => checkSource(name, await connect(), localZone())));
}
