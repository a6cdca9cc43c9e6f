import type { Trust } from "../store/tables.ts";

/** Quotes every line of an outsider's text, so that none can pass for the owner's or the system's. */
export function asData(trust: Trust, text: string): string {
  return trust === "owner" ? text : `> ${text.split(/\r\n|[\n\r\v\f\u0085\u2028\u2029]/).join("\n> ")}`;
}
