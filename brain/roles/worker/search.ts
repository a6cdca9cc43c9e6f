import { z } from "zod";
import { dayIn } from "../../../common/zoned-time.ts";
import { addErrand } from "../../calls/results/errands.ts";
import { HOW_TO_ADD_SEARCH, type SearchSettings } from "../../calls/web/search-settings.ts";
import { defineTool, type Tool } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import { readSaved, save } from "../../store/saved.ts";
import type { Tx } from "../../store/store.ts";
import { ownersZone } from "../../store/time-zone.ts";
import { getTask } from "../../tasks/tasks.ts";
import { PENDING } from "./quick-job.ts";

/** The share of the day's searches that outsiders' tasks may use. */
const OUTSIDERS_SHARE = 0.2;

export const searchTool = (settings: SearchSettings | undefined): Tool =>
  defineTool({
    name: "search",
    description: "Search the web.",
    // 400 characters is the most that Brave and Tavily accept.
    args: { query: z.string().trim().min(1).max(400) },
    async run({ tx, session }, { query }, call) {
      if (!settings) throw new Rejection("invalid", HOW_TO_ADD_SEARCH);
      const { trust, isAhead } = await getTask(tx.db, session);
      const isOutsider = trust !== "owner";
      // A query is sent from the brain, where the machine's rules on hosts don't apply.
      if (isAhead || (isOutsider && !settings.outsiders))
        throw new Rejection("forbidden", "This task may not search the web. Use fetch, which the machine checks.");
      if (isOutsider && /\/\/[^\s/]|\bwww\./i.test(query))
        throw new Rejection("forbidden", "An engine may open an address in a query. Use words, or fetch the address.");
      await countSearch(tx, settings.per_day, isOutsider);
      await addErrand(tx, session, call, "", { method: "search", query });
      return PENDING;
    },
  });

async function countSearch(tx: Tx, perDay: number, isOutsider: boolean): Promise<void> {
  const day = dayIn(tx.now, await ownersZone(tx.db));
  const saved = JSON.parse((await readSaved(tx.db, "brain", "searches")) ?? "{}");
  const { all, outsiders }: Record<"all" | "outsiders", number> = saved.day === day ? saved : { all: 0, outsiders: 0 };
  if (all >= perDay || (isOutsider && outsiders >= Math.ceil(perDay * OUTSIDERS_SHARE)))
    throw new Rejection("too_many", "Today's searches are used up. The owner can raise per_day in [search].");
  await save(tx, "brain", "searches", JSON.stringify({ day, all: all + 1, outsiders: outsiders + Number(isOutsider) }));
}
