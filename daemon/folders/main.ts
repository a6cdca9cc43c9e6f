/** The folder program. The keeper runs it in a sandbox, with a FolderOrder as JSON on its standard input. */

import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import {
  type Compare,
  Compare_Purpose,
  FolderKind,
  type FolderOrder,
  FolderOrderSchema,
  Land_Mode,
  LandedSchema,
  SealedSchema,
} from "../../common/gen/farhand/v1/folder_pb.ts";
import { InPlaceMovedSchema } from "../../common/gen/farhand/v1/in_place_pb.ts";
import { ReviewSchema } from "../../common/gen/farhand/v1/review_pb.ts";
import { CONFLICT_EXIT_CODE } from "../../common/limits.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { recordAutorun } from "../policy/autorun-record.ts";
import { borrowedFolder } from "../policy/own-folder.ts";
import { apply } from "./apply.ts";
import { namedByGit } from "./autorun.ts";
import { takeBearings } from "./bearings.ts";
import { borrowedObjects } from "./borrow-objects.ts";
import { disarmAll, filesIn, seal, writePatch } from "./compare.ts";
import { fittedResult } from "./fitted-result.ts";
import { shareObjects } from "./git.ts";
import { moveInPlace } from "./in-place/move.ts";
import { isReviewedInPlace, reviewInPlace } from "./in-place/review.ts";
import { land } from "./land.ts";
import { Conflict } from "./landings.ts";
import { printPatch } from "./patch.ts";
import { prepare } from "./prepare.ts";
import { scratchFolder } from "./raw-git.ts";
import { review } from "./review/review.ts";
import { storedFiles } from "./stored-files.ts";
import { undo } from "./undo.ts";

async function run(order: FolderOrder): Promise<void> {
  const { own } = order;
  const work = order.work?.work;
  const top = realpathSync(".");
  shareObjects(readdirSync(borrowedFolder(own)).map((index) => borrowedObjects(own, Number(index))));
  switch (work?.case) {
    case "prepare": {
      const isResumed = existsSync(storedFiles(own).prepared);
      const prepared = await prepare(work.value, order);
      prepared.bearings = await takeBearings(prepared, order, { isResumed, committedOnly: work.value.committedOnly });
      // Record these now, because the review runs in the clone and can't see the owner's settings.
      if (prepared.kind === FolderKind.CLONE && existsSync(prepared.origin))
        recordAutorun(own, await namedByGit(prepared.origin));
      return console.log(fittedResult(prepared));
    }
    case "compare":
      if (work.value.purpose === Compare_Purpose.DISARM) return disarmAll(top);
      if (work.value.review)
        return console.log(toJsonString(ReviewSchema, await review(work.value, work.value.review, order, top)));
      if (isReviewedInPlace(work.value, own)) return reviewInPlace(work.value, order);
      return compare(work.value, top, own);
    case "inPlaceMove":
      return console.log(toJsonString(InPlaceMovedSchema, await moveInPlace(work.value, top, own)));
    case "apply":
      return apply(work.value, top, own);
    case "land": {
      const merge = work.value.mode === Land_Mode.UNDO ? undo : land;
      return console.log(toJsonString(LandedSchema, await merge(work.value, order, top)));
    }
    default:
      throw new Problem("This machine's folder program doesn't know that work.", "Upgrade the daemon.");
  }
}

async function compare({ kind, purpose, statOnly }: Compare, top: string, own: string): Promise<void> {
  if (purpose === Compare_Purpose.SEAL) return console.log(toJsonString(SealedSchema, await seal({ top, own, kind })));
  if (kind === FolderKind.SCRATCH) return void process.stdout.write([...filesIn(top), ""].join("\n"));
  const stored = storedFiles(own);
  // Version 0.1.0 stored no overview. A clone's can be made again from its files.
  const isStored =
    purpose === Compare_Purpose.SHOW_SEALED && (existsSync(stored.overview) || kind !== FolderKind.CLONE);
  const patch = isStored ? stored.patch : join(scratchFolder(), "patch");
  if (!isStored) process.stdout.write((await writePatch({ top, own, kind }, patch)).overview);
  else if (existsSync(stored.overview)) process.stdout.write(readFileSync(stored.overview));
  if (!statOnly) await printPatch(patch);
}

// With a handler, SIGTERM takes effect only when the program yields, so never between two file replacements.
process.on("SIGTERM", () => process.exit(143));

text(process.stdin)
  .then((order) => run(fromJsonString(FolderOrderSchema, order)))
  .catch((error) => {
    console.log(messageOf(error));
    process.exitCode = error instanceof Conflict ? CONFLICT_EXIT_CODE : 1;
  });
