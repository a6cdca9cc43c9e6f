import { renderUnicodeCompact } from "uqr";

/** White on black, whatever the terminal's own colours are. A camera may not read an inverted code. */
const coloured = (line: string) => `\x1b[97;40m${line}\x1b[0m`;

/** Shows a link for a phone's camera. A pipe or a log gets nothing. */
export function printQrCode(link: string): void {
  if (!process.stderr.isTTY) return;
  console.error(`\n${renderUnicodeCompact(link, { border: 2 }).split("\n").map(coloured).join("\n")}`);
}
