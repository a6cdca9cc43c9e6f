import { setTimeout as sleep } from "node:timers/promises";
import { Cron } from "croner";
import { timeIn } from "../../../common/zoned-time.ts";
import type { Connector, Port } from "../connector.ts";
import type { ScheduleSettings } from "../settings.ts";

/** How often the clock is checked. One timer for the whole wait would be wrong after a sleep or a clock change. */
const LOOK_MS = 1000;

export function scheduleConnector(name: string, schedule: ScheduleSettings): Connector {
  return {
    async check(ownersZone) {
      const zone = schedule.time_zone ?? ownersZone;
      return `Next at ${timeIn(nextAfter(cronOf(schedule, zone), Date.now()), zone)} (${zone}).`;
    },
    async listen(port, signal) {
      while (true) {
        const zone = await zoneOf(port, schedule);
        const next = await fireIfDue(port, name, schedule);
        await port.ready();
        while (port.now() < next && zone === (await zoneOf(port, schedule)))
          await sleep(LOOK_MS, undefined, { signal });
      }
    },
  };
}

const zoneOf = async (port: Port, { time_zone }: ScheduleSettings) => time_zone ?? port.timeZone();

const cronOf = ({ cron }: ScheduleSettings, timezone: string) => new Cron(cron, { timezone });

/** However many times were missed, it fires once. A new or changed schedule starts from now. Returns when it is next due. */
export async function fireIfDue(port: Port, name: string, schedule: ScheduleSettings): Promise<number> {
  const now = port.now();
  const zone = await zoneOf(port, schedule);
  const plan = `${schedule.cron} ${zone}`;
  const saved: { plan?: string; due?: number } = JSON.parse((await port.recall("next")) ?? "{}");
  const due = saved.plan === plan ? saved.due : undefined;
  if (due !== undefined && now < due) return due;
  if (due !== undefined) {
    const id = new Date(due).toISOString();
    const text =
      now - due < 60 * 60_000
        ? schedule.text
        : `${schedule.text}\n(It is late: it was first due at ${timeIn(due, zone)}.)`;
    const thread = `schedule:${name}`;
    await port.receive({
      id,
      kind: "event",
      sender: `the owner's schedule ${name}`,
      isAddressed: true,
      isLobby: true,
      thread,
      text,
    });
  }
  const next = nextAfter(cronOf(schedule, zone), now);
  await port.remember("next", JSON.stringify({ plan, due: next }));
  return next;
}

/** When clocks go back, an hour repeats, and cron's next local time may already have passed. */
function nextAfter(cron: Cron, now: number): number {
  for (let from = now; ; from += 60_000) {
    const next = cron.nextRun(new Date(from))?.getTime() ?? Number.MAX_SAFE_INTEGER;
    if (next > now) return next;
  }
}
