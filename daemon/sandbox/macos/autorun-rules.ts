/** Seatbelt's rules against new autorun files directly in a job's main folders. `isRefusedOnMac` must agree with them. */
import { ALONE_GLOBS, EXCEPTIONS, IN_FOLDER_GLOBS } from "../../policy/autorun-files.ts";
import { CLOSED_FOLDERS } from "../autorun-folders.ts";

/** Each regular expression then stays well under the 1,024 bytes that a profile's string may have. */
const GLOBS_PER_REGEX = 8;

/** `quoted` are the main folders, each as a string of the profile. */
export function autorunRules(quoted: string[]): string[] {
  if (quoted.length === 0) return [];
  const below = (rest: string) =>
    anyOf(quoted.map((folder) => `(regex (string-append "^" (regex-quote ${folder}) "${rest}$"))`));
  const inFolder = endsWith([...IN_FOLDER_GLOBS, ...ALONE_GLOBS.map((glob) => `${glob}/*`)]);
  return [
    `(deny file-write* (require-all ${below("/[^/]+")} ${endsWith([...ALONE_GLOBS, ...CLOSED_FOLDERS])}))`,
    `(deny file-write* (require-all ${below("/[^/]+/[^/]+")} ${inFolder} (require-not ${endsWith(EXCEPTIONS)})))`,
  ];
}

const anyOf = (filters: string[]) => `(require-any ${filters.join(" ")})`;

function endsWith(globs: string[]): string {
  const regexes: string[] = [];
  for (let at = 0; at < globs.length; at += GLOBS_PER_REGEX)
    regexes.push(
      `(regex #"/(${globs
        .slice(at, at + GLOBS_PER_REGEX)
        .map(patternOf)
        .join("|")})$")`,
    );
  return anyOf(regexes);
}

/** A Mac's disk ignores case, and Seatbelt's regular expressions have no flag for that. */
const patternOf = (glob: string) =>
  glob
    .replace(/[a-z]/gi, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`)
    .replaceAll(".", "[.]")
    .replaceAll("*", "[^/]*");
