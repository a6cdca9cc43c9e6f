/** Runs the folder program as a command, and does the one part of its work that no sandbox can. */

import { dirname } from "node:path";
import { create, fromJsonString, toJsonString } from "@bufbuild/protobuf";
import {
  FolderKind,
  FolderOrderSchema,
  type FolderWork,
  PreparedSchema,
} from "../../common/gen/farhand/v1/folder_pb.ts";
import { CommandSchema, type Job, Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Grant } from "../../common/gen/farhand/v1/keeper_pb.ts";
import { EXCERPT_END_BYTES } from "../../common/limits.ts";
import { shellWord } from "../../common/shell-word.ts";
import { borrowObjects } from "../folders/borrow-objects.ts";
import { sealedHeld } from "../folders/in-place/held.ts";
import type { JobEnd } from "../jobs/journal.ts";
import { approve } from "../policy/held-files.ts";
import { ownFolderOf } from "../policy/own-folder.ts";
import type { Policy } from "../policy/policy.ts";
import { isFolder } from "../policy/real-path.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { bundlePath } from "../processes/own-program.ts";
import type { Rule } from "../sandbox/view/view.ts";
import type { Launch, Launcher } from "./launcher.ts";
import { maskedResult } from "./masked-result.ts";
import { recordOriginal, storeMaskedQuotes } from "./prepared-clone.ts";

interface Machine {
  launcher: Launcher;
  policy: Policy;
  home: string;
  /** The daemon's folder. */
  state: string;
}

/** Runs a command to its end, and also passes its output to the caller. */
type Run = (prepare: () => Promise<Launch>, onOutput: (data: Uint8Array) => void) => Promise<JobEnd>;

export async function doFolderJob(
  job: Job,
  work: FolderWork,
  grant: Grant,
  machine: Machine,
  run: Run,
): Promise<JobEnd> {
  const { launcher, policy, home, state } = machine;
  const own = ownFolderOf(job.scope, home);
  const preparing = work.work.case === "prepare" ? work.work.value : undefined;
  const earlierFolders = preparing?.earlier.map((scope) => ownFolderOf(scope, home)) ?? [];
  const bundle = bundlePath("folder-program");
  let launch: Launch | undefined;
  let printed = Buffer.alloc(0);

  async function prepare(): Promise<Launch> {
    const move = work.work.case === "inPlaceMove" ? work.work.value : undefined;
    // Otherwise a job that runs beside this one would have the accepted files held again.
    if (move && !move.undo && move.paths.length === 0) approve(state, sealedHeld(own));
    const bringsIgnored = preparing?.wanted === FolderKind.CLONE && !preparing.committedOnly;
    const order = create(FolderOrderSchema, {
      ...{ work, own, earlierFolders, keepsPath: grant.keepsPath, hiddenPatterns: policy.hidden },
      canOverlay: bringsIgnored && (await launcher.canOverlay(job, grant)),
      workspaces: workspaceRoots(policy.workspaces).map(({ real }) => real),
    });
    const line = (hidden: Rule[]) => {
      const hiddenPaths = hidden.map(({ path }) => path);
      const unsearchedPaths = hidden
        .filter(({ why }) => ["too-large", "crowded", "unlisted"].includes(why))
        .map(({ path }) => path);
      const input = toJsonString(FolderOrderSchema, { ...order, hiddenPaths, unsearchedPaths });
      return `printf %s ${shellWord(input)} | ${shellWord(process.execPath)} ${shellWord(bundle)}`;
    };
    launch = await launcher.prepare(job, create(CommandSchema), grant, {
      files: [process.execPath, dirname(bundle), ...earlierFolders.filter(isFolder)],
      line,
      filter: preparing && maskedResult,
    });
    return launch;
  }

  const end = await run(prepare, (data) => {
    if (preparing && printed.length < 2 * EXCERPT_END_BYTES) printed = Buffer.concat([printed, data]);
  });
  if (!preparing || end.exitCode !== 0) return end;
  const prepared = fromJsonString(PreparedSchema, printed.toString());
  // Checks `wanted` too, because a task in a scratch folder can forge a result that looks like a clone's.
  if (preparing.wanted === FolderKind.CLONE && prepared.kind === FolderKind.CLONE) {
    storeMaskedQuotes(own, prepared);
    if (job.reach !== Reach.OWN_FOLDER_ONLY && launch?.sources)
      recordOriginal({ state, own }, prepared.origin, preparing.committedOnly, launch.sources);
  }
  await borrowObjects(prepared.objectFolders, own, (path) => launch?.canRead(path) ?? false);
  return end;
}
