import { codeOf, messageOf } from "../../common/problem.ts";

const NETWORK = /^(ECONNREFUSED|ECONNRESET|EPIPE|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH|ENOTFOUND|EAI_AGAIN)$/;
/** PostgreSQL's classes for a lost connection, a lack of resources and a shutdown; a standby; an idle transaction that was cut. */
const SERVER = /^(08...|53...|57P0.|25006|25P03)$/;
const DRIVER =
  /^(Connection terminated|timeout exceeded when trying to connect|Query read timeout|Client .* not queryable)/;

/** Whether an error of the store means that PostgreSQL is away, and that the same may work later. */
export function isOutage(error: unknown): boolean {
  const code = codeOf(error) ?? "";
  return NETWORK.test(code) || SERVER.test(code) || DRIVER.test(messageOf(error));
}
