import { StringDecoder } from "node:string_decoder";
import { stripVTControlCharacters } from "node:util";

const MAX_PATTERN_LENGTH = 200;
/** Room for the longest pattern with colour codes all through it. */
const CARRIED_LENGTH = 2000;

/**
 * Gives a function to feed a command's output to, which returns true once: when that first holds any of the texts between
 * the pattern's bars, in whatever case or colours. A regular expression from the brain could hold the keeper up for ever.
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
