/** The owner's time zone. It is in the database, so that every replica and the Watchdog agree on it. */
import { sql } from "kysely";
import type { TimeZoneView } from "../../common/api/usage-views.ts";
import { readSaved, save } from "./saved.ts";
import type { Db, Tx } from "./store.ts";

/** The time zone that each source last reported. */
export interface ZoneSources {
  /** `place` is the environment variable or the file that sets the zone. */
  setting?: { zone: string; place: string } | undefined;
  chosen?: string | undefined;
  /** The owner's CLI or browser. */
  client?: string | undefined;
  /** The first machine to report one. */
  machine?: string | undefined;
  /** The computer that the brain runs on. */
  host?: string | undefined;
}

export async function readZoneSources(db: Db): Promise<ZoneSources> {
  return JSON.parse((await readSaved(db, "brain", "time_zone")) ?? "{}");
}

/** Call `changeTimeZone` instead, which also moves the day's spending. */
export const saveZoneSources = (tx: Tx, sources: ZoneSources) =>
  save(tx, "brain", "time_zone", JSON.stringify(sources));

export function zoneInForce({ setting, chosen, client, machine, host }: ZoneSources): TimeZoneView {
  if (setting) return { timeZone: setting.zone, source: "setting", from: setting.place };
  if (chosen) return { timeZone: chosen, source: "chosen", from: "your choice" };
  if (client) return { timeZone: client, source: "client", from: "your CLI or browser" };
  if (machine) return { timeZone: machine, source: "machine", from: "a paired machine" };
  return { timeZone: host ?? "UTC", source: "host", from: "the brain's computer" };
}

/** For reading the zone as part of another statement. `zoneOfSaved` takes its value. */
export const SAVED_ZONE = sql<string>`coalesce((select value from source_state where source = 'brain' and key = 'time_zone'), '')`;
export const zoneOfSaved = (saved: string) => zoneInForce(JSON.parse(saved || "{}")).timeZone;

export const ownersZone = async (db: Db) => zoneInForce(await readZoneSources(db)).timeZone;
