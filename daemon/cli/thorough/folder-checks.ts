/** Checks of a task's folder. They give the folder program the orders that a brain gives it. */
import { basename } from "node:path";
import { fromJsonString, type MessageInitShape } from "@bufbuild/protobuf";
import {
  Compare_Purpose,
  FolderKind,
  type FolderWorkSchema,
  Land_Mode,
  PreparedSchema,
  SealedSchema,
} from "../../../common/gen/farhand/v1/folder_pb.ts";
import { Reach } from "../../../common/gen/farhand/v1/job_pb.ts";
import { gitIn, line } from "../../folders/git.ts";
import { ok } from "../findings.ts";
import { type Check, command, succeed, textIn, verify, writeFiles } from "./check.ts";
import type { Trial } from "./trial.ts";

const BRANCH = "farhand/doctor";
const COMMIT = ["-c", "commit.gpgsign=false", "commit", "-q"];

type Work = MessageInitShape<typeof FolderWorkSchema>["work"];

/** Returns a function that runs the folder program for a scope and returns what it printed. */
function folderProgram(trial: Trial, scope: string) {
  return async (folder: string, reach: Reach, work: Work, failure: string) => {
    const operation = { case: "folderWork", value: { work } } as const;
    return (await succeed(trial, { scope, folder, reach, operation }, failure)).output;
  };
}

/** Makes a checkout with one commit, a hook, and an ignored file. The owner's own hooks don't run in it. */
export async function makeCheckout(folder: string) {
  const git = (...args: string[]) => line(gitIn(folder)(args));
  await git("init", "-q", "--template=");
  await git("config", "user.name", "Farhand doctor");
  await git("config", "user.email", "doctor@farhand.invalid");
  await git("config", "core.hooksPath", ".git/hooks");
  writeFiles(folder, {
    ".git/hooks/commit-msg": '#!/bin/sh\necho "Hook: ran" >> "$1"\n',
    ".gitignore": "cache/\n",
    "cache/data": "ignored\n",
    "src/app.txt": "one\n",
    "draft.txt": "committed\n",
  });
  await git("add", "--force", ".gitignore", "src", "draft.txt");
  await git(...COMMIT, "-m", "First");
  return git;
}

export const checkClone: Check = async (trial, { scope, folder }) => {
  const git = await makeCheckout(folder);
  writeFiles(folder, { "draft.txt": "unfinished\n" });
  const order = folderProgram(trial, scope);
  const kind = FolderKind.CLONE;
  const prepare = { case: "prepare", value: { wanted: kind, branch: BRANCH } } as const;
  const prepared = await order(folder, Reach.OWN_FOLDER, prepare, "A task's folder couldn't be made.");
  const { top, origin } = fromJsonString(PreparedSchema, prepared);
  verify(top !== folder, "A task in a repository didn't get a clone.");

  const work = `cat cache/data && echo two >> src/app.txt && git ${COMMIT.join(" ")} -am Second && echo new > new.txt`;
  const inClone = { scope, reach: Reach.OWN_FOLDER_ONLY, clone: { name: basename(top), original: origin } };
  await succeed(trial, { ...inClone, operation: command(work) }, "A task couldn't commit in its clone.");
  // Git may give a file the system's line ends.
  const app = () => textIn(folder, "src/app.txt")?.replaceAll("\r", "");
  verify(app() === "one\n", "A task changed the checkout before its review.");

  const compare = (purpose: Compare_Purpose) =>
    order(top, Reach.OWN_FOLDER_ONLY, { case: "compare", value: { kind, purpose } }, "A task's review failed.");
  const { files, commits } = fromJsonString(SealedSchema, await compare(Compare_Purpose.SEAL));
  verify(files === 2 && commits === 1, `A review of 2 files and 1 commit found ${files} and ${commits}.`);
  verify((await compare(Compare_Purpose.SHOW_SEALED)).includes("\n+two"), "A task's diff lacks its change.");

  const land = (mode: Land_Mode, landings: number, failure: string) =>
    order(origin, Reach.BOTH, { case: "land", value: { mode, landings, branch: BRANCH, clone: top } }, failure);
  await land(Land_Mode.ACCEPT, 0, "A task's work couldn't be accepted.");
  verify(app() === "one\ntwo\n" && textIn(folder, "new.txt"), "Accepted work isn't in the checkout.");
  const commit = await git("show", "--name-only", "--format=%B");
  verify(commit.startsWith("Second"), "An accepted commit isn't on the checkout's branch.");
  verify(commit.includes("Hook: ran"), "The repository's hook didn't run for a task's commit.");
  verify(!commit.includes("draft.txt"), "A task's commit took in the owner's uncommitted work.");
  await land(Land_Mode.UNDO, 1, "Accepted work couldn't be undone.");
  verify(app() === "one\n" && !textIn(folder, "new.txt"), "Undone work is still in the checkout.");
  verify(textIn(folder, "draft.txt") === "unfinished\n", "The owner's uncommitted work was changed.");
  return ok("A task commits in its clone, with hooks. Its work is reviewed, accepted and undone, and yours is kept.");
};

export const checkInPlace: Check = async (trial, { scope, folder }) => {
  writeFiles(folder, { "docs/changed.txt": "before\n", "removed.txt": "before\n" });
  const order = folderProgram(trial, scope);
  const prepare = { case: "prepare", value: { wanted: FolderKind.IN_PLACE, inPlace: {} } } as const;
  await order(folder, Reach.OWN_FOLDER, prepare, "A folder's checkpoint couldn't be taken.");
  const operation = command("echo after > docs/changed.txt && rm removed.txt");
  await succeed(trial, { scope, folder, reach: Reach.IN_PLACE, operation }, "A task couldn't work in place.");
  verify(textIn(folder, "docs/changed.txt") === "after\n", "A task's change in place didn't reach the folder.");

  const seal = { case: "compare", value: { kind: FolderKind.PLAIN, purpose: Compare_Purpose.SEAL } } as const;
  await order(folder, Reach.OWN_FOLDER, seal, "A review of work in place failed.");
  await order(folder, Reach.BOTH, { case: "inPlaceMove", value: { undo: true } }, "Work in place couldn't be undone.");
  const isRestored = ["docs/changed.txt", "removed.txt"].every((name) => textIn(folder, name) === "before\n");
  verify(isRestored, "Undo didn't bring the files back.");
  return ok("Work in a folder that is no repository is reviewed and undone.");
};
