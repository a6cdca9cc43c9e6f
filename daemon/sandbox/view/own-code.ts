import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { isUnpacked, PACKAGE_ROOT } from "../../processes/own-program.ts";
import { ancestorsOf } from "./view.ts";

/**
 * Farhand's built code, its sources, and the files that npm reads to start it. The rest of a checkout needs no
 * protection.
 */
const PARTS = [
  ...["dist", "node_modules", "sandbox-profiles", "scripts", "brain", "clients", "common", "daemon"],
  ...["package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", "tsconfig.json"],
];

/** Whoever could change one of these would run unconfined at Farhand's next start. */
export function ownCode(root = PACKAGE_ROOT): string[] {
  // An unpacked package is part of the daemon's state, which jobs can't see.
  if (isUnpacked()) return [process.execPath];
  const above = ancestorsOf(root);
  // Installed as a package, Farhand has its dependencies beside it.
  const installed = above.findLast((folder) => basename(folder) === "node_modules");
  if (installed) return [process.execPath, installed];
  // `npm start` looks for programs in every node_modules/.bin above the checkout before it looks on the PATH. If such a
  // folder is missing, the owner may still create it, so only the two programs that `npm start` runs are protected
  // there.
  const shadows = above
    .map((folder) => join(folder, "node_modules", ".bin"))
    .flatMap((folder) => (existsSync(folder) ? folder : [join(folder, "sh"), join(folder, "node")]));
  return [process.execPath, ...PARTS.map((part) => join(root, part)), ...shadows];
}
