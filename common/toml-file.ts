import { readFileSync } from "node:fs";
import { parse, TomlError } from "smol-toml";
import { codeOf, messageOf, Problem } from "./problem.ts";

/** Decodes a file that a person saved: UTF-8, or UTF-16 with its byte order mark, as Windows tools write it. */
export function decodeSavedText(bytes: Uint8Array): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString("hex");
  const encoding = mark === "fffe" ? "utf-16le" : mark === "feff" ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding, { fatal: true }).decode(bytes);
}

/** The file's tables, or nothing if there is no such file. */
export function readTomlFile(path: string): Record<string, unknown> | undefined {
  try {
    return parse(decodeSavedText(readFileSync(path)));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    if (!(error instanceof TomlError)) {
      throw new Problem(`Can't read ${path}: ${messageOf(error)}.`, "It must be a readable file, saved as UTF-8.");
    }
    // The parser's message goes on to quote the lines around the mistake, which may hold a key.
    const [cause] = error.message.split("\n");
    throw new Problem(`Can't read ${path}, line ${error.line}: ${cause}.`, "Correct that line.");
  }
}
