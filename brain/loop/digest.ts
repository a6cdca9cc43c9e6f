/** Renders part of the log as plain text of a given size. As in project.ts, the wording is part of the log's format. */
import { bytesOf } from "../models/tokens.ts";
import { type Logged, wordsOf } from "../sessions/events.ts";
import { clipped, headOf } from "./project.ts";

export interface Entry {
  /** The event that holds the full text, if there is one. */
  seq?: number;
  text: string;
}

/** How entries were made to fit: the first `skip` left out, and the others cut to `clip` characters. */
export interface Fit {
  skip: number;
  clip: number;
}

/** What a compaction up to `through` replaces: the model's turns, and all that it has read. */
export function entriesOf(log: readonly Logged[], through: number): Entry[] {
  const head = headOf(log);
  return log.flatMap((event) => {
    const { kind, seq } = event;
    const isRead = (kind === "input" || kind === "result") && seq <= through && seq > (head?.through ?? 0);
    if (!isRead && !(kind === "reply" && seq > (head?.seq ?? 0))) return [];
    return { seq, text: `Event ${seq}, ${kind === "reply" ? "you" : kind}: ${wordsOf(event)}` };
  });
}

export function render(entries: Entry[], { skip, clip }: Fit): string {
  const lines = entries.slice(skip).map(({ seq, text }) => clipped(text, clip, seq));
  return [...(skip > 0 ? [`[${skip} earlier entries left out]`] : []), ...lines].join("\n");
}

/** The largest integer in the range that `fits`, or else `least`. If a value fits, all smaller values must fit too. */
export function largest(least: number, most: number, fits: (value: number) => boolean): number {
  if (fits(most)) return most;
  let [low, high] = [least, most];
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (fits(middle)) low = middle;
    else high = middle;
  }
  return low;
}

/** Clips the long entries first, but no shorter than `leastClip`, and only then leaves out the oldest. */
export function fit(entries: Entry[], bytes: number, leastClip: number): Fit {
  const fits = (how: Fit) => bytesOf(render(entries, how)) <= bytes;
  const longest = entries.reduce((most, { text }) => Math.max(most, text.length), 0);
  // One entry must always have room, even if each of its characters takes six bytes.
  const least = Math.min(leastClip, longest, Math.floor(bytes / 8));
  const clip = largest(least, longest, (clip) => fits({ skip: 0, clip }));
  const kept = largest(0, entries.length, (kept) => fits({ skip: entries.length - kept, clip }));
  return { skip: entries.length - kept, clip };
}

export const fitted = (entries: Entry[], bytes: number, leastClip: number) =>
  render(entries, fit(entries, bytes, leastClip));
