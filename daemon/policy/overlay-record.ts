/** The record of an ignored folder that is too large to copy. The folder program writes it, and the keeper mounts it. */
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { overlaysFolder } from "./own-folder.ts";

export interface OverlayRecord {
  /** Relative to the top of the checkout. */
  path: string;
  /** The folder holds more than dependencies, so a build of the project may write there. */
  mayHoldBuilds: boolean;
  /** It holds dependencies or a build's cache. */
  isCache: boolean;
}

export interface Overlay extends OverlayRecord {
  /** Holds the record, the files that jobs have written (`upper`), and the kernel's `work` folder. */
  store: string;
}

export const recordFile = (store: string) => join(store, "overlay.json");

export function addOverlay(ownFolder: string, number: number, record: OverlayRecord): void {
  const store = join(overlaysFolder(ownFolder), String(number));
  for (const name of ["upper", "work"]) mkdirSync(join(store, name), { recursive: true });
  writeFileSync(recordFile(store), JSON.stringify(record));
}

export function overlaysOf(ownFolder: string): Overlay[] {
  const folder = overlaysFolder(ownFolder);
  const stores = existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
  return stores
    .filter((store) => existsSync(recordFile(store)))
    .map((store) => ({ ...JSON.parse(readFileSync(recordFile(store), "utf8")), store }));
}
