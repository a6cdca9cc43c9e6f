export type Header = [name: string, value: string];

/** Git's and cloud providers' tokens outgrow Node's default of 16 KiB. */
export const MAX_HEADER_BYTES = 64 * 1024;

const HOP_BY_HOP =
  "connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding upgrade";

export function pairsOf(raw: string[]): Header[] {
  return raw.flatMap((name, index): Header[] => (index % 2 === 0 ? [[name, raw[index + 1] ?? ""]] : []));
}

export function without(headers: Header[], names: string[]): Header[] {
  return headers.filter(([name]) => !names.includes(name.toLowerCase()));
}

/** The members of a header that is a list, in lower case. */
export function listIn(value: string | undefined): string[] {
  return value?.toLowerCase().match(/[^\s,]+/g) ?? [];
}

/** The headers that are meant for the far end, rather than for the proxy. */
export function endToEnd(message: { rawHeaders: string[]; headers: { connection?: string } }): Header[] {
  return without(pairsOf(message.rawHeaders), [...HOP_BY_HOP.split(" "), ...listIn(message.headers.connection)]);
}
