import { z } from "zod";
import { instantOf, timeIn } from "../../../common/zoned-time.ts";
import { defineTool } from "../../loop/tool.ts";
import { isSharedRouter } from "../../store/ids.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { ownersZone } from "../../store/time-zone.ts";
import { threadsServedBy } from "../../threads/routers.ts";
import { readInbox } from "../../triggers/inbox.ts";
import { cancelTimer, listTimers, setTimer } from "../../triggers/timers.ts";
import { originOf, ownerHasAsked, ownThread } from "./origin.ts";

const SHOWN_LENGTH = 60;
const OFFSET = /(Z|[+-]\d\d:\d\d)$/;
const CLOCK = z.iso.datetime({ local: true });

/** A time with no offset is in the owner's zone, so the model needn't know when daylight saving changes. */
function dueAtOf(at: string, zone: string): number | undefined {
  const clock = at.replace(OFFSET, "");
  if (OFFSET.test(clock) || !CLOCK.safeParse(clock).success) return undefined;
  return clock === at ? instantOf(clock, zone) : Date.parse(at);
}

export const timer = defineTool({
  name: "timer",
  description: "Get text back once, at an ISO time, the owner's if no offset. Or cancel one by id.",
  args: {
    at: z.string().optional(),
    text: z.string().trim().max(2000).optional(),
    thread: z.string().optional(),
    cancel: z.string().optional(),
  },
  async run(turn, { at, text, thread, cancel }) {
    const { tx, session } = turn;
    const items = await readInbox(tx.db, turn);
    // Only a message may set or cancel a timer. If one timer could set the next, they would never stop.
    const askers = items.filter(({ kind }) => kind === "message").map(({ threadId }) => threadId);
    const mayTouch = (threadId: string) => ownerHasAsked(items) || askers.includes(threadId);
    if (cancel) {
      const set = (await timersOf(tx.db, session)).find(({ id, threadId }) => id === cancel && mayTouch(threadId));
      if (!set) throw new Rejection("not_found", "There is no such timer for whoever has asked.");
      await cancelTimer(tx, set.id);
      return { result: "Cancelled.", wake: false };
    }
    const zone = await ownersZone(tx.db);
    const dueAt = at && dueAtOf(at, zone);
    if (!text || !dueAt) throw new Rejection("invalid", "Give text, and at like 2030-01-31T09:00.");
    const threadId = await ownThread(turn, thread);
    if (!mayTouch(threadId)) throw new Rejection("forbidden", "A timer is set only when a person has just asked.");
    const { trust } = await originOf(turn, threadId);
    const id = await setTimer(tx, { dueAt, threadId, trust, text });
    return { result: `Set as ${id}, for ${timeIn(dueAt, zone)}.`, wake: false };
  },
});

async function timersOf(db: Db, router: string) {
  const timers = await listTimers(db);
  if (!isSharedRouter(router) || timers.length === 0) return timers;
  const ids = timers.map(({ threadId }) => threadId);
  const served = await threadsServedBy(db, router).where("id", "in", ids).execute();
  return timers.filter(({ threadId }) => served.some(({ id }) => id === threadId));
}

export async function timersFact(db: Db, router: string): Promise<string> {
  const zone = await ownersZone(db);
  const lines = (await timersOf(db, router)).map(
    ({ id, dueAt, trust, text }) =>
      `${id} at ${timeIn(dueAt, zone)} ${trust === "owner" ? "" : "in an outsider's words "}${JSON.stringify(text.slice(0, SHOWN_LENGTH))}`,
  );
  return `Timers: ${lines.join("; ") || "none"}`;
}
