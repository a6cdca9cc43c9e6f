/** Chooses which folders to close when a workspace is over a limit, so that the rest of it stays usable. */

/** Below this weight, a folder isn't worth closing in place of the project that holds it. */
const HEAVY = 100;

export interface Part<Self> {
  /** What the folder and everything in it count towards the limit. */
  weight: number;
  /** Whether a repository lies somewhere below. The folder's own repository doesn't count. */
  holdsRepositories: boolean;
  children: Self[];
}

/**
 * Returns the folders whose closing saves the most weight, and only as many as it takes to save `excess`. A data set is
 * chosen whole, and a folder of projects is split into its projects. If that wasn't enough, call it again, and it
 * chooses folders higher up.
 */
export function heaviestParts<Folder extends Part<Folder>>(
  tops: Folder[],
  excess: number,
  savingOf: (folder: Folder) => number,
): Folder[] {
  function candidatesIn(folder: Folder, isTop = false): Folder[] {
    const hasHeavyChild = folder.children.some(({ weight }) => weight > Math.max(HEAVY, folder.weight / 2));
    const splits = isTop || folder.holdsRepositories || hasHeavyChild;
    const inner = splits ? folder.children.flatMap((child) => candidatesIn(child)) : [];
    const saving = inner.reduce((sum, part) => sum + savingOf(part), 0);
    if (saving >= excess || saving > folder.weight / 2) return inner;
    return savingOf(folder) > 0 ? [folder] : [];
  }

  const chosen: Folder[] = [];
  let saved = 0;
  for (const folder of tops.flatMap((top) => candidatesIn(top, true)).sort((a, b) => savingOf(b) - savingOf(a))) {
    if (saved >= excess) break;
    chosen.push(folder);
    saved += savingOf(folder);
  }
  return chosen;
}
