import { withQuery } from "../../../clients/typescript/client.ts";
import { dollars } from "../../../common/amounts.ts";
import type { CallView, UsageView } from "../../../common/api/usage-views.ts";
import { printListing } from "../../../common/command-line.ts";
import { findBrain, findBrainAsOwner } from "../client/connect.ts";
import { resolveFilter } from "../client/resolve-id.ts";

const count = (tokens: number) => tokens.toLocaleString("en-US");

type Tokens = Pick<CallView, "input" | "cached" | "output">;
const TOKEN_COLUMNS = {
  INPUT: ({ input }: Tokens) => count(input),
  CACHED: ({ cached }: Tokens) => count(cached),
  OUTPUT: ({ output }: Tokens) => count(output),
};

export function costInWords({ costUsd, knownCostUsd = 0 }: { costUsd: number | null; knownCostUsd?: number }): string {
  if (costUsd !== null) return dollars(costUsd);
  return knownCostUsd > 0 ? `${dollars(knownCostUsd)} + unknown` : "unknown";
}

interface UsageOptions {
  by: string;
  days: string;
  session?: string;
  limit: string;
  json?: boolean;
}

export async function usage({ by, json, ...given }: UsageOptions): Promise<void> {
  const client = findBrainAsOwner();
  const filter = { ...given, session: await resolveFilter(client, "session", given.session) };
  const empty = "No model has been called.";
  if (by === "call") {
    return printListing(await client.list<CallView>(withQuery("/v1/calls", filter)), {
      json,
      empty,
      columns: {
        TIME: ({ at }) => new Date(at).toLocaleString(),
        SESSION: ({ session }) => session,
        FOR: ({ purpose }) => purpose,
        MODEL: ({ model }) => model,
        ...TOKEN_COLUMNS,
        COST: costInWords,
        OUTCOME: ({ outcome, estimated }) => outcome + (estimated ? " (tokens estimated)" : ""),
      },
    });
  }
  const view = await client.get<UsageView>(withQuery("/v1/usage", { by, ...filter }));
  if (json) return console.log(JSON.stringify(view));
  printListing(view.items, {
    json,
    empty,
    columns: {
      [by.toUpperCase()]: ({ key }) => key,
      CALLS: ({ calls }) => count(calls),
      ...TOKEN_COLUMNS,
      COST: costInWords,
      ...(by === "task" && { TITLE: ({ title }: UsageView["items"][number]) => title ?? "" }),
    },
  });
  console.log(`\n${todayInWords(view.today)}`);
  if (view.items.some(({ costUsd }) => costUsd === null))
    console.log("To price a model, add it to prices.toml in the brain's FARHAND_HOME.");
}

export async function renew(): Promise<void> {
  console.log(`Renewed. ${todayInWords(await findBrain().post<UsageView["today"]>("/v1/usage/renew"))}`);
}

const todayInWords = ({ usd, capUsd, unpricedTokens, capTokens, timeZone }: UsageView["today"]) =>
  `Against today's cap (${timeZone}): ${dollars(usd)} of ${dollars(capUsd)}, and ${count(unpricedTokens)} of ${count(capTokens)} tokens whose price is unknown.`;
