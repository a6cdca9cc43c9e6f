import { z } from "zod";
import type { Page } from "../../../common/api/views.ts";

export const paging = {
  limit: z.coerce.number().int().min(1).max(1000).default(1000),
  after: z.string().max(200).optional().describe("The `next` of the page before."),
};

export const searching = {
  q: z.string().trim().min(1).max(200).describe("Words, all of which must be there."),
  limit: z.coerce.number().int().min(1).max(200).default(20),
};

/** An event's place in its log. */
export const seqNumber = z.coerce
  .number()
  .int()
  .min(0)
  .max(2 ** 31 - 1);

export function pageOf<Item extends z.ZodType>(item: Item) {
  return z.object({ items: z.array(item), next: z.string().optional() });
}

/** Read `rows` with a limit of `limit + 1`. The extra row shows that there is another page. */
export function toPage<Row, Item>(
  rows: Row[],
  limit: number,
  view: (row: Row) => Item,
  key: (row: Row) => string,
): Page<Item> {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return { items: rows.slice(0, limit).map(view), next: last && key(last) };
}
