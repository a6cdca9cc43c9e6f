import { constants, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";

const MAX_DEPTH = 8;

/**
 * The entries of a folder such as /etc that this user may read but others may not. They must be hidden, because a job
 * keeps the user's id and groups, and root owns /etc/shadow and every host key.
 */
export function privateEntries(folder: string, depth = 0): string[] {
  const groups = [process.getegid?.(), ...(process.getgroups?.() ?? [])];
  try {
    return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
      const path = join(folder, entry.name);
      const stats = entry.isSymbolicLink() ? undefined : lstatSync(path, { throwIfNoEntry: false });
      // Each mount costs time, and an empty file gives nothing away.
      if (!stats || (stats.isFile() && stats.size === 0)) return [];
      const open = stats.isDirectory() ? constants.S_IROTH | constants.S_IXOTH : constants.S_IROTH;
      if ((stats.mode & open) !== open || stats.isSocket()) {
        const shutOut = stats.uid !== process.getuid?.() && !groups.includes(stats.gid) && (stats.mode & 0o007) === 0;
        return shutOut ? [] : [path];
      }
      return stats.isDirectory() && depth < MAX_DEPTH ? privateEntries(path, depth + 1) : [];
    });
  } catch {
    // What can't be searched is hidden whole.
    return [folder];
  }
}
