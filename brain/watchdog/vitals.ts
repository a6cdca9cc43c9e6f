/**
 * Incidents of the brain, the database and the disk. The database may be what is broken, so they are kept in a file and
 * copied to the database when it works.
 */

import { readFileSync } from "node:fs";
import { z } from "zod";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { HOUR_MS, MINUTE_MS } from "../../common/time.ts";
import { timeIn } from "../../common/zoned-time.ts";
import { newId } from "../store/ids.ts";
import type { Tx } from "../store/store.ts";
import { ownersZone } from "../store/time-zone.ts";
import { alertOwner } from "../threads/notices.ts";
import { MAIN_THREAD } from "../threads/threads.ts";
import type { Powers } from "./incidents.ts";

export const VITAL_KINDS = ["brain", "database", "disk"] as const;
/** The limit for each kind of incident. A brain that crashes at every start would otherwise flood the owner. */
const MAX_ALERTS_AN_HOUR = 3;
const MAX_KEPT = 100;
const ESCALATES_MS = 10 * MINUTE_MS;

const Vital = z.object({
  id: z.string(),
  kind: z.enum(VITAL_KINDS),
  text: z.string(),
  openedAt: z.int(),
  closedAt: z.int().nullable(),
  isAlertDue: z.boolean(),
});
type Vital = z.infer<typeof Vital>;

export function openVitals(path: string, { rights, hasDirectWay }: Powers) {
  let all = load(path);
  let recent: { kind: string; at: number }[] = [];
  function save(): void {
    try {
      writePrivateFile(path, JSON.stringify(all));
    } catch (error) {
      log.warn("Can't save the Watchdog's state, so a restart may repeat an alert", { cause: messageOf(error) });
    }
  }

  return {
    /** Opens an incident of this kind, or closes the open one if `text` is undefined. */
    note(kind: Vital["kind"], text: string | undefined, now: number): void {
      const open = all.find((vital) => vital.kind === kind && vital.closedAt === null);
      if (Boolean(open) === Boolean(text)) return;
      if (open) open.closedAt = now;
      if (text) {
        recent = recent.filter((other) => now - other.at < HOUR_MS);
        const isNews = recent.filter((other) => other.kind === kind).length < MAX_ALERTS_AN_HOUR;
        if (isNews) recent.push({ kind, at: now });
        const isAlertDue = hasDirectWay && rights.includes("notify") && isNews;
        all = [...all, { id: newId("incident"), kind, text, openedAt: now, closedAt: null, isAlertDue }].slice(
          -MAX_KEPT,
        );
        log.warn("An incident", { kind, text });
      }
      save();
    },

    isOpen: (kind: Vital["kind"]) => all.some((vital) => vital.kind === kind && vital.closedAt === null),

    /** The unsent alerts, newest first, so that one which is always refused doesn't block later ones. */
    due: () => all.filter(({ isAlertDue }) => isAlertDue).reverse(),

    markAlerted(vital: Vital): void {
      vital.isAlertDue = false;
      save();
    },

    async copyTo(tx: Tx): Promise<void> {
      for (const { id, kind, text, openedAt, closedAt } of all) {
        const state = closedAt !== null ? "closed" : tx.now - openedAt >= ESCALATES_MS ? "escalated" : "open";
        const known = await tx.db.selectFrom("incidents").select("state").where("id", "=", id).executeTakeFirst();
        if (known?.state === state) continue;
        await tx.db
          .insertInto("incidents")
          .values({ id, key: id, kind, text, openedAt, closedAt, state, repairs: "[]", measure: 0, isAlertDue: 0 })
          .onConflict((conflict) => conflict.column("id").doUpdateSet({ state, closedAt }))
          .execute();
        tx.publish({ type: "incident", id, state });
        if (!known && !hasDirectWay && rights.includes("notify"))
          await alertOwner(tx, MAIN_THREAD, `Watchdog, at ${timeIn(openedAt, await ownersZone(tx.db))}: ${text}`);
      }
      // Closes incidents that the file no longer lists, because it was lost.
      await tx.db
        .updateTable("incidents")
        .set({ state: "closed", closedAt: tx.now })
        .where("closedAt", "is", null)
        .where("kind", "in", VITAL_KINDS)
        .where("id", "not in", ["", ...all.map(({ id }) => id)])
        .execute();
    },

    /** Call this after the transaction of `copyTo` has committed. */
    forgetClosed(): void {
      const kept = all.filter(({ closedAt, isAlertDue }) => closedAt === null || isAlertDue);
      if (kept.length === all.length) return;
      all = kept;
      save();
    },
  };
}

function load(path: string): Vital[] {
  try {
    return Vital.array().parse(JSON.parse(readFileSync(path, "utf8")));
  } catch {
    // The file is missing or damaged, which costs at most a repeated alert.
    return [];
  }
}
