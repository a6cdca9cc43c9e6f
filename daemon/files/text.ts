export const BOM = "\ufeff";

export const hasBom = (bytes: Buffer) => bytes.toString("utf8", 0, 3) === BOM;

function countOf(bytes: Buffer, part: string | number): number {
  let count = 0;
  for (let at = bytes.indexOf(part); at !== -1; at = bytes.indexOf(part, at + 1)) count++;
  return count;
}

export const countLineFeeds = (bytes: Buffer) => countOf(bytes, 0x0a);

/** Whether most of the lines end in CRLF. */
export const usesCrlf = (bytes: Buffer) => countOf(bytes, "\r\n") * 2 > countLineFeeds(bytes);

export const toCrlf = (text: string) => text.replace(/\r?\n/g, "\r\n");

/** How many items two lists have in common at their start. */
export function sharedStart(one: string[], other: string[]): number {
  let count = 0;
  while (count < one.length && one[count] === other[count]) count++;
  return count;
}
