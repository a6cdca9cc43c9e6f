import { StringDecoder } from "node:string_decoder";
import { stripVTControlCharacters } from "node:util";

const MAX_PATTERN_LENGTH = 200;
/** Room for the longest pattern with colour codes all through it. */
const CARRIED_LENGTH = 2000;

/**
 * Watches a command's output for a "cue", the text that a Worker waits for. `pattern` holds alternatives separated by
 * `|`, and case and colour codes are ignored. Feed the output to the returned function, which returns true only at the
 * first match. The pattern is plain text, because a regular expression from the brain could hang the keeper.
 */
export function watchForCue(pattern: string): (data: Uint8Array) => boolean {
  let cues = pattern.slice(0, MAX_PATTERN_LENGTH).toLowerCase().split("|").filter(Boolean);
  const decoder = new StringDecoder();
  let carried = "";
  return (data) => {
    if (cues.length === 0) return false;
    const text = carried + decoder.write(Buffer.from(data));
    carried = text.slice(-CARRIED_LENGTH);
    const plain = stripVTControlCharacters(text).toLowerCase();
    if (!cues.some((cue) => plain.includes(cue))) return false;
    cues = [];
    return true;
  };
}
