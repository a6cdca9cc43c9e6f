import { loadFile, replaceFile } from "./regular-file.ts";
import { BOM, hasBom, toCrlf, usesCrlf } from "./text.ts";

/** Creates or replaces a file. One that exists keeps its byte order mark and its kind of line end. */
export function writeFile(path: string, content: string): string {
  const old = loadFile(path);
  let text = content;
  if (old && usesCrlf(old.bytes)) text = toCrlf(text);
  if (old && hasBom(old.bytes) && !text.startsWith(BOM)) text = BOM + text;
  const bytes = Buffer.from(text);
  replaceFile(path, bytes, old?.stats);
  return `${old ? "Replaced" : "Created"} ${path} (${bytes.length} bytes).`;
}
