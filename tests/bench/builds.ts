/** The builds that a measure compares: the last release, and this checkout. */
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { PROGRAMS } from "../support/programs.ts";

const RELEASED_COMMIT = "36e6be9";
const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** A built checkout of the release: the one that FARHAND_RELEASED names, or one built here once and kept. */
function releasedCheckout() {
  if (process.env.FARHAND_RELEASED) return process.env.FARHAND_RELEASED;
  const kept = join(tmpdir(), `farhand-release-${RELEASED_COMMIT}-${process.getuid()}`);
  if (existsSync(kept)) return kept;
  console.log(`Building the release in ${kept}. FARHAND_RELEASED can name a built checkout instead.`);
  const folder = mkdtempSync(`${kept}-`);
  try {
    const run = (command, ...args) =>
      execFileSync(command, args, { cwd: folder, stdio: ["ignore", "ignore", "inherit"] });
    run("git", "-C", ROOT, "archive", "--output", join(folder, "source.tar"), RELEASED_COMMIT);
    run("tar", "-xf", "source.tar");
    run("npm", "ci");
    run("npm", "run", "build");
    renameSync(folder, kept);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  return kept;
}

/**
 * The release first, so that `compare` takes it for the baseline. Give one to `inWorld` as `build`.
 * FARHAND_BUILDS=current leaves the release out.
 */
export function builds() {
  const current = { name: "Current", install: () => PROGRAMS };
  if (process.env.FARHAND_BUILDS === "current") return [current];
  const dist = join(releasedCheckout(), "dist");
  const programs = Object.entries(PROGRAMS).map(([name, path]) => [name, path.replace(join(ROOT, "dist"), () => dist)]);
  return [{ name: "Released", install: () => Object.fromEntries(programs) }, current];
}
