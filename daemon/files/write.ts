import { readAsSaved, requireWritable } from "./encoding.ts";
import { requireNoLineNumbers } from "./line-numbers.ts";
import { loadFile, replaceFile } from "./regular-file.ts";
import type { Sighting } from "./sightings.ts";
import { BOM, hasBom, toCrlf, usesCrlf } from "./text.ts";

/** Creates or replaces a file. One that exists keeps its encoding, its byte order mark and its kind of line end. */
export function writeFile(path: string, content: string, sighting: Sighting): string {
  const old = loadFile(path);
  sighting.requireUnchanged(old?.bytes);
  const saved = old && readAsSaved(old.bytes);
  requireNoLineNumbers(content, saved?.utf8);
  if (saved) requireWritable(saved, saved.utf8, Buffer.from(content), path);
  let text = content;
  if (saved && usesCrlf(saved.utf8)) text = toCrlf(text);
  if (saved && hasBom(saved.utf8) && !text.startsWith(BOM)) text = BOM + text;
  const bytes = saved?.encode(Buffer.from(text)) ?? Buffer.from(text);
  replaceFile(path, bytes, old?.stats);
  sighting.record(bytes);
  return `${old ? "Replaced" : "Created"} ${path} (${bytes.length} bytes).`;
}
