/**
 * Brings sealed changes into the owner's checkout, or takes them out. The patch is applied to copies, which then replace
 * the owner's files one by one. A failure, or the next run after a crash, puts back those that were replaced.
 */
import { chmodSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { type Applied, AppliedSchema, type Apply } from "../../common/gen/farhand/v1/folder_pb.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { Checkpoint } from "./checkpoint.ts";
import { bringCommits, bringLargeFiles } from "./commits.ts";
import { copyBetween, fileAt } from "./copy.ts";
import { type Name, pathOf } from "./file-names.ts";
import { shareObjects, succeeds } from "./git.ts";
import { countsIn } from "./patch.ts";
import { rawGit } from "./raw-git.ts";
import { isSameFile, replaceFiles } from "./replace-files.ts";
import { openRepository, type Repository } from "./repository.ts";
import { storedFiles } from "./stored-files.ts";

const NOTHING_CHANGED = "Nothing was changed.";

interface Plan {
  top: string;
  undo: boolean;
  names: Name[];
}

function stagingOf(own: string) {
  const { staging } = storedFiles(own);
  const at = (name: string) => join(staging, name);
  // The plan is written before the first file is replaced, and is renamed after the last.
  return {
    folder: staging,
    before: at("before"),
    after: at("after"),
    begun: at("begun.json"),
    finished: at("finished.json"),
  };
}

const planIn = (file: string): Plan | undefined =>
  existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;

export async function apply({ undo, branch, clone }: Apply, top: string, own: string): Promise<Applied> {
  const stored = storedFiles(own);
  if (!existsSync(stored.patch)) throw new Problem("The task's folder is gone from the machine.");
  const repository = await openRepository(top).catch(() => {
    throw new Problem(`${top} is not the top of a git checkout.`, NOTHING_CHANGED);
  });
  const finished = planIn(stagingOf(own).finished);
  if (finished?.top !== top || finished.undo !== undo) await changeFiles(repository, own, undo);
  if (undo || !clone) return create(AppliedSchema);

  // The files have changed by now, so nothing here may fail the whole.
  const result = create(AppliedSchema);
  for (const inner of readFileSync(stored.repositories, "utf8").split("\n").filter(Boolean)) {
    if (!existsSync(join(top, inner, ".git")) || !existsSync(join(clone, inner, ".git"))) continue;
    try {
      const [tasks, owners] = await Promise.all([openRepository(join(clone, inner)), openRepository(join(top, inner))]);
      shareObjects([tasks, owners].map(({ commonFolder }) => join(commonFolder, "objects")));
      const checkpoint = new Checkpoint(own, inner, repository.objectFormat);
      await bringLargeFiles(tasks, owners);
      result.branches.push(...(await bringCommits(tasks, owners.git, checkpoint, branch)));
    } catch (error) {
      result.commitsProblem = messageOf(error);
    }
  }
  return { ...result, branches: [...new Set(result.branches)] };
}

async function changeFiles(repository: Repository, own: string, undo: boolean): Promise<void> {
  const { top } = repository;
  const { patch } = storedFiles(own);
  const staging = stagingOf(own);
  rollBack(own);
  rmSync(staging.finished, { force: true });
  const { names } = await countsIn(patch);
  if (names.length === 0) return;
  const raw = await rawGit(repository);
  const applyIn = (workTree: string, reverse: boolean, ...flags: string[]) =>
    raw({ workTree })([
      "apply",
      "--whitespace=nowarn",
      "--no-ignore-whitespace",
      ...(reverse ? ["--reverse"] : []),
      ...flags,
      patch,
    ]);

  try {
    await applyIn(top, undo, "--check");
  } catch (error) {
    // The owner's files may be as wanted already.
    if (await succeeds(applyIn(top, !undo, "--check"))) return;
    throw new Problem(messageOf(error), NOTHING_CHANGED);
  }
  try {
    rmSync(staging.folder, { recursive: true, force: true });
    for (const copy of [staging.before, staging.after]) mkdirSync(copy, { recursive: true });
    for (const name of names) copyBetween(top, staging.before, name);
    for (const name of names) copyBetween(staging.before, staging.after, name);
    await applyIn(staging.after, undo);
    for (const name of names) keepMode(staging.before, staging.after, name);
    writePrivateFile(staging.begun, JSON.stringify({ top, undo, names } satisfies Plan));
    replaceFiles(top, names, { expected: staging.before, wanted: staging.after });
    renameSync(staging.begun, staging.finished);
  } catch (error) {
    rollBack(own);
    throw new Problem(messageOf(error), NOTHING_CHANGED);
  }
}

/** Puts back the files that an unfinished run has replaced. One that the owner has changed since is left alone. */
function rollBack(own: string): void {
  const { begun, before, after } = stagingOf(own);
  const plan = planIn(begun);
  if (!plan) return;
  try {
    const replaced = plan.names.filter((name) => isSameFile(plan.top, after, name));
    replaceFiles(plan.top, replaced, { expected: after, wanted: before }, plan.names);
  } catch (error) {
    throw new Problem(
      `Some files were changed and couldn't be put back: ${messageOf(error)}`,
      `The files as they were are in ${before}.`,
    );
  }
  rmSync(begun);
}

/** Git knows only whether a file can be run, and would reset the rest of its mode. */
function keepMode(before: string, after: string, name: Name): void {
  const [old, changed] = [fileAt(before, name), fileAt(after, name)];
  if (!old?.isFile() || !changed?.isFile()) return;
  const [ran, runs] = [old.mode & 0o100, changed.mode & 0o100];
  const mode = ran === runs ? old.mode : runs ? old.mode | ((old.mode & 0o444) >> 2) : old.mode & ~0o111;
  chmodSync(pathOf(after, name), mode & 0o7777);
}
