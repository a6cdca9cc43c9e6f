import type { Place } from "../view/view.ts";

/** What the code for one toolchain works with. */
export interface Sources {
  /** The text of one of the owner's files, or "". A change to the file is noticed before the next job. */
  read(path: string): string;
  /** Puts a file in a folder that jobs can read, and gives that folder. */
  share(name: string, content: string): Place;
  /** The owner's variables that choose registries, without their credentials. */
  variables: Record<string, string>;
  /** Undefined for a job with no network. */
  proxyPort: number | undefined;
}

/** How one toolchain is pointed at the owner's registries. None of it may hold a credential. */
export interface Setup {
  variables?: Record<string, string | undefined>;
  /** For tools that look for settings only beside their cache. The paths are relative to the cache. */
  cacheFiles?: Record<string, string>;
  /** Like `cacheFiles`, but relative to the job's Gradle home. */
  gradleFiles?: Record<string, string>;
  /** For tools that look only at a fixed path. Linux only. */
  mounts?: Place[];
}

export type Table = Record<string, unknown>;

/** Reads part of a settings file as a table. The owner may have written a value of any type there. */
export const tableOf = (value: unknown): Table =>
  typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Table) : {};

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const stringOf = (value: unknown) => (typeof value === "string" ? value : undefined);

/** A file that can't be parsed counts as empty. The owner's own tool refuses it too, and says why. */
export function parsed(parse: (text: string) => unknown, text: string): Table {
  try {
    return tableOf(parse(text));
  } catch {
    return {};
  }
}
