import { codeOf, messageOf } from "../../common/problem.ts";

export const DISK_FULL = "The database's disk is full.";
const READ_ONLY = "The database is read-only.";

const NETWORK = /^(ECONNREFUSED|ECONNRESET|EPIPE|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH|ENOTFOUND|EAI_AGAIN)$/;
/**
 * PostgreSQL's codes for a lost connection, a lack of resources, a shutdown, and an idle transaction that timed out.
 */
const SERVER = /^(08...|53...|57P0.|25P03)$/;
const DRIVER = /^(Connection terminated|timeout expired|Query read timeout|Client .* not queryable)/;

/** SQLite's primary result codes. */
const SQLITE: Record<number, string> = {
  5: "Another process keeps the database locked.",
  8: READ_ONLY,
  10: "The database's disk fails to read or write. It may be full or read-only.",
  13: DISK_FULL,
  14: "The database's file can't be opened.",
  26: "The database's file is damaged. `farhand restore` puts a backup in its place.",
};
const POSTGRES: Record<string, string> = {
  "25006": READ_ONLY,
  "53100": DISK_FULL,
  "58030": "The database's disk fails to read or write.",
  "3D000": "The database no longer exists on its server.",
};

/** An outage that Farhand finds itself, where the database gives no error. */
export class Outage extends Error {}

/**
 * If a store error means that the database is unavailable for now, returns the cause. The same work may succeed later.
 * The text names no path or host, because anyone may ask for it.
 */
export function outageOf(error: unknown): string | undefined {
  if (error instanceof Outage) return error.message;
  if (error instanceof Error && "errcode" in error) return SQLITE[Number(error.errcode) & 0xff];
  const code = codeOf(error) ?? "";
  const isAway = NETWORK.test(code) || SERVER.test(code) || DRIVER.test(messageOf(error));
  return POSTGRES[code] ?? (isAway ? "The database can't be reached." : undefined);
}

export const isOutage = (error: unknown) => outageOf(error) !== undefined;
