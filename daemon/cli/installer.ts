/**
 * The program that the install line runs after checking this bundle's checksum. The bundle holds the checksum of every
 * file of the daemon, so the line pins those too. It takes the same arguments as `pair`.
 */
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { runCommandLine } from "../../common/command-line.ts";
import type { Manifest } from "../../common/daemon-package.ts";
import { decodeInvite } from "../../common/invite.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { findBrain } from "../link/pairing.ts";
import { launcherRuns, releasesOf } from "../service/launcher.ts";
import { fetchRelease, requireNewEnoughNode } from "./fetch-release.ts";

/** Set by scripts/daemon-package.js. */
declare const MANIFEST: Manifest;

void runCommandLine("The installer", async () => {
  requireNewEnoughNode(MANIFEST);
  const [, invite = "", ...flags] = process.argv;
  const paths = statePaths();
  const before = existsSync(releasesOf(paths)) ? readdirSync(releasesOf(paths)) : [];
  const brain = await findBrain(decodeInvite(invite), true);
  console.error(`Downloading the daemon ${MANIFEST.release} from ${brain.addresses[0]}...`);
  const root = await fetchRelease(paths, brain, MANIFEST);

  const daemon = join(root, "dist", "daemon", "farhand-daemon.js");
  const pairing = ["pair", invite, "--install", "--any-certificate", ...flags];
  const { status } = spawnSync(process.execPath, [daemon, ...pairing], { stdio: "inherit" });
  if (!before.includes(basename(root)) && !launcherRuns(paths, basename(root))) rmSync(root, { recursive: true });
  // Exit explicitly, because the install line's other downloads may still be waiting for an answer.
  process.exit(status ?? 1);
});
