/** The values of the hidden files and git settings around a job. */
import { lstatSync, readdirSync, readFileSync, type Stats } from "node:fs";
import { join } from "node:path";
import { Problem } from "../../common/problem.ts";
import { everyCredentialIn } from "../policy/credential-values.ts";
import { parseGitSettings } from "../policy/git-settings.ts";
import { decoded } from "../policy/small-file.ts";
import {
  inMiB,
  MAX_FILE_BYTES,
  MAX_TEXT_BYTES,
  MAX_VALUES_BYTES,
  spelledOut,
  valuesInContent,
} from "./hidden-content.ts";
import { isRows } from "./row-prints.ts";
import { spellingsOfSetting } from "./short-passwords.ts";

const MAX_REMEMBERED = { files: 200_000, bytes: 4 * MAX_VALUES_BYTES };
/**
 * Limits for a hidden folder, which may be a data set. Its smallest files are read whole, and larger ones are sampled.
 */
const FOLDER = { entries: 5000, wholeBytes: 2 * 2 ** 20 };
/** A folder is listed again after this many times as long as its listing took. */
const LISTING_RATIO = 50;
/** The files in .ssh that everyone may know. */
const PUBLIC_FILE = /\.pub$|^known_hosts|^authorized_keys/;

/** One list for each file or history. A list is the same object for as long as its source is unchanged. */
export type ValueLists = string[][];

interface FileValues {
  stamp: string;
  values: string[];
  bytes: number;
}

interface Found {
  path: string;
  stats: Stats;
  isSampled?: boolean;
}

export interface CredentialSources {
  /** Files and folders. */
  hiddenFiles: string[];
  gitSettings: string[];
  repositories: string[];
  /** For a job in a clone, or one that prepares it again: the owner's checkout, the clone's folders of objects, and where the job sees the clone. */
  clone?: { original: string; borrowed: string[]; path?: string | undefined } | undefined;
}

export class HiddenValues {
  readonly #files = new Map<string, FileValues>();
  readonly #folders = new Map<string, { files: Found[]; until: number }>();
  #rememberedBytes = 0;

  /** Reads only the files that have changed. Throws a Problem if they hold more than can be masked. */
  inFiles({ hiddenFiles, gitSettings }: CredentialSources): ValueLists {
    const lists: ValueLists = [];
    let room = MAX_VALUES_BYTES;
    const add = (file: Found, read: Reader) => {
      const { values, bytes } = this.#remembered(file, read);
      room -= bytes;
      if (room >= 0 && values.length > 0) lists.push(values);
      return room >= 0;
    };
    const hidden = hiddenFiles.flatMap(foundAt);
    const isSmall = ({ stats }: Found) => stats.isFile() && stats.size <= MAX_TEXT_BYTES;
    const unfit =
      gitSettings.flatMap(foundAt).find((file) => isSmall(file) && !add(file, valuesInGitSettings)) ??
      hidden.find((file) => isSmall(file) && !add(file, valuesInContent));
    if (unfit)
      throw new Problem(
        `The hidden files hold over ${inMiB(MAX_VALUES_BYTES)} of values, which is more than can be masked. The last one read was ${unfit.path}.`,
        "The machine's owner can list a data set's folder under `hidden` instead of its files, or move it out of the workspace.",
      );
    // Large files and folders may be data sets, so they are masked only as far as the limits allow. Refusing jobs
    // instead would keep the owner from hiding a data set.
    const bulk = hidden.flatMap((each) =>
      each.stats.isDirectory() ? this.#filesIn(each.path) : isSmall(each) ? [] : each,
    );
    let readable = MAX_FILE_BYTES;
    room = MAX_VALUES_BYTES;
    for (const file of bulk.filter(({ stats }) => stats.isFile()).sort(bySize)) {
      readable -= file.stats.size;
      if (readable < 0 || !add(file, valuesInContent)) break;
    }
    return lists;
  }

  #filesIn(top: string): Found[] {
    const [known, began] = [this.#folders.get(top), performance.now()];
    if (known && began < known.until) return known.files;
    const found = foundAt(top);
    // The loop also visits what it adds.
    for (const { path, stats } of found) {
      const names = stats.isDirectory() ? namesIn(path).slice(0, FOLDER.entries + 1 - found.length) : [];
      for (const name of names) if (!PUBLIC_FILE.test(name)) found.push(...foundAt(join(path, name)));
    }
    const files = found.filter(({ stats }) => stats.isFile()).sort(bySize);
    let total = 0;
    for (const file of files) {
      total += file.stats.size;
      file.isSampled = total > FOLDER.wholeBytes;
    }
    this.#folders.set(top, { files, until: began + LISTING_RATIO * (performance.now() - began) });
    return files;
  }

  #remembered({ path, stats, isSampled }: Found, read: Reader): FileValues {
    const stamp = `${stats.ino} ${stats.size} ${stats.ctimeMs} ${isSampled}`;
    const known = this.#files.get(path);
    if (known?.stamp === stamp) return known;
    if (this.#files.size >= MAX_REMEMBERED.files || this.#rememberedBytes > MAX_REMEMBERED.bytes) {
      this.#files.clear();
      this.#folders.clear();
      this.#rememberedBytes = 0;
    }
    const values = read(path, contentOf(path), isSampled);
    // Row fingerprints aren't counted here. The limit on bytes read bounds them, since they take at most half as much.
    const file = { stamp, values, bytes: sizeOf(values.filter((value) => !isRows(value))) };
    this.#files.set(path, file);
    this.#rememberedBytes += sizeOf(values);
    return file;
  }
}

type Reader = typeof valuesInContent;

const sizeOf = (values: string[]) => values.reduce((total, { length }) => total + length, 0);
const bySize = (a: Found, b: Found) => a.stats.size - b.stats.size;

/** Includes each setting as git prints it, which differs from its spelling in the file. */
function valuesInGitSettings(_path: string, content: Buffer): string[] {
  const text = decoded(content);
  const printed = parseGitSettings(text).map(([key, value]) => `${key.replace(/^.*\./s, "")}=${value}`);
  return spelledOut(everyCredentialIn("", [text, ...printed].join("\n")), spellingsOfSetting);
}

/** Follows no link, which may be a job's and lead anywhere. */
const foundAt = (path: string) =>
  orNothing<Found[]>([], () => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats ? [{ path, stats }] : [];
  });
const namesIn = (folder: string) => orNothing([], () => readdirSync(folder));
const contentOf = (path: string) => orNothing(Buffer.alloc(0), () => readFileSync(path));

function orNothing<Result>(nothing: Result, read: () => Result): Result {
  try {
    return read();
  } catch {
    // It has just gone, or no job can read it either.
    return nothing;
  }
}
