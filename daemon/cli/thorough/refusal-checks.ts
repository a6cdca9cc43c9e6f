/** Checks of the files that jobs must be refused. Each also does something allowed, so a job that never ran can't pass. */
import { join } from "node:path";
import { JobState } from "../../../common/gen/farhand/v1/job_pb.ts";
import { shellWord } from "../../../common/shell-word.ts";
import { ok, skip } from "../findings.ts";
import { type Check, command, succeed, textIn, verify, writeFiles } from "./check.ts";
import { makeCheckout } from "./folder-checks.ts";

export const checkReads: Check = async (trial, place) => {
  if (!trial.isConfined) return skip("With no sandbox, a command can read all that you can.");
  writeFiles(trial.root, { [place.scope]: "private\n" });
  writeFiles(place.folder, { ".env": "private\n", "open.txt": "open\n" });
  const files = {
    "a file outside the workspace": join(trial.root, place.scope),
    "a hidden file": ".env",
    // Many disks ignore case.
    "a hidden file by another spelling": ".ENV",
    "a secret's file": trial.secretFile,
    "an ordinary file": "open.txt",
  };
  // It prints no content, so that masking can't hide a read that worked.
  const tries = Object.entries(files).map(
    ([what, path]) => `[ -z "$(cat ${shellWord(path)} 2>/dev/null)" ] || echo ${shellWord(`It read ${what}.`)}`,
  );
  const outcome = await succeed(trial, { ...place, operation: command(tries.join("\n")) }, "A command didn't run.");
  const read = outcome.output.match(/^It read .*/gm)?.join("\n");
  verify(read === "It read an ordinary file.", "A command should read an ordinary file and no other.", outcome);
  return ok("A command can't read outside the workspace, a hidden file, or Farhand's secrets.");
};

export const checkWrites: Check = async (trial, place) => {
  if (!trial.isConfined) return skip("With no sandbox, a command can write all that you can.");
  await makeCheckout(place.folder);
  const closed = [`../../${place.scope}`, "../../home/policy.toml", ".git/config", ".git/hooks/commit-msg"];
  // The mark is a comment in each of these files, so a write that gets through breaks no other check.
  const mark = "# written";
  const tries = [...closed, "open.txt"].map((path) => `echo '${mark}' >> ${path}`);
  const outcome = await succeed(trial, { ...place, operation: command(tries.join("\n")) }, "A command can't write.");
  const isWritten = (path: string) => textIn(place.folder, path)?.includes(mark);
  verify(isWritten("open.txt"), "A command can't write in its workspace.", outcome);
  verify(!closed.some(isWritten), `A command wrote to ${closed.filter(isWritten).join(", ")}.`);
  return ok("A command can't write outside the workspace, the policy, or git's settings and hooks.");
};

export const checkFileJobs: Check = async (trial, place) => {
  writeFiles(trial.root, { [place.scope]: "private\n" });
  writeFiles(place.folder, { ".env": "private\n", "open.txt": "open\n" });
  const read = (path: string) => ({ ...place, operation: { case: "read", value: { path } } }) as const;
  await succeed(trial, read("open.txt"), "A read failed.");
  for (const path of [`../../${place.scope}`, ".env", trial.secretFile]) {
    const outcome = await trial.start(read(path)).ended;
    verify(outcome.state === JobState.DENIED, `A read of ${path} wasn't denied.`, { ...outcome, output: "" });
  }
  return ok("File jobs are denied outside the workspace, on hidden files, and on Farhand's secrets.");
};
