import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";

const MAX_REPOSITORIES_NAMED = 20;
const MAX_FOLDERS_SEARCHED = 5000;

/** The repositories one or two levels below `here`. */
export function repositoriesNear(here: string): string[] {
  const childrenOf = (folder: string) =>
    readableEntries(join(here, folder)).flatMap((entry) =>
      entry.isDirectory() && !/^(\.git|node_modules)$/.test(entry.name) ? join(folder, entry.name) : [],
    );
  const first = childrenOf("").slice(0, MAX_FOLDERS_SEARCHED);
  const isRepository = (folder: string) => existsSync(join(here, folder, ".git"));
  const second = first
    .filter((folder) => !isRepository(folder))
    .flatMap((folder) => childrenOf(folder).slice(0, MAX_FOLDERS_SEARCHED));
  return [...first, ...second.slice(0, MAX_FOLDERS_SEARCHED)]
    .filter(isRepository)
    .sort()
    .slice(0, MAX_REPOSITORIES_NAMED);
}

function readableEntries(folder: string) {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    // A job couldn't work in there either.
    return [];
  }
}
