// The programs that Farhand and its tests need besides Node, and how to get them.
import { accessSync, constants, existsSync, readdirSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";

const PARTS = {
  git: { program: "git", debian: "git", brew: "git", neededBy: ["start", "test", "demo"] },
  postgres: {
    program: "initdb",
    folders: () => versionFolders("/usr/lib/postgresql"),
    debian: "postgresql",
    brew: "postgresql",
    neededBy: ["test"],
  },
};

/** The real path of a part's program, if it is installed. */
export function locate(part) {
  const { program, folders } = PARTS[part];
  const path = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const file = process.platform === "win32" ? `${program}.exe` : program;
  const found = [...(folders?.() ?? []), ...path].map((folder) => join(folder, file)).find(isExecutable);
  return found && realpathSync(found);
}

export function installLine(parts) {
  if (process.platform === "darwin") return `brew install ${parts.map((part) => PARTS[part].brew).join(" ")}`;
  return `sudo apt-get install ${parts.map((part) => PARTS[part].debian).join(" ")}`;
}

/** Debian keeps each version's programs off the PATH. Newest first. */
function versionFolders(parent) {
  const versions = existsSync(parent) ? readdirSync(parent) : [];
  return versions.sort((a, b) => b - a).map((version) => join(parent, version, "bin"));
}

function isExecutable(file) {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
