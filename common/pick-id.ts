/** Resolves the start of an ID, or no ID at all, to the one item that a person means. */
import { Problem } from "./problem.ts";
import { visibleLine } from "./visible.ts";

export const MAX_CANDIDATES = 10;
const ABOUT_LENGTH = 100;

export interface Candidate {
  id: string;
  about: string;
}

/** Returns the only candidate's ID, or undefined if there is none. Throws with a list if there are several. */
export function pickId(noun: string, given: string | undefined, candidates: Candidate[]): string | undefined {
  if (candidates.length <= 1) return candidates[0]?.id;
  const lines = candidates
    .slice(0, MAX_CANDIDATES)
    .map(({ id, about }) => `  ${id}  ${visibleLine(about.slice(0, ABOUT_LENGTH))}`);
  if (candidates.length > MAX_CANDIDATES) lines.push("  and more");
  throw new Problem(
    `More than one ${noun} fits${given === undefined ? "" : ` "${given}"`}:\n${lines.join("\n")}`,
    "Give the ID of the one that you mean, or enough of its start.",
  );
}
