/** Applies a sealed patch to the owner's checkout, or reverses it. A clone's work is merged instead: see land.ts. */

import { existsSync } from "node:fs";
import type { Apply } from "../../common/gen/farhand/v1/folder_pb.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { CheckoutChange, NOTHING_CHANGED } from "./checkout-change.ts";
import { copyBetween } from "./copy.ts";
import { succeeds } from "./git.ts";
import { countsIn } from "./patch.ts";
import { rawGit } from "./raw-git.ts";
import { openCheckout } from "./repository.ts";
import { storedFiles } from "./stored-files.ts";
import { readSealed } from "./work.ts";

export async function apply({ undo }: Apply, top: string, own: string): Promise<void> {
  const { patch } = storedFiles(own);
  if (!existsSync(patch)) throw new Problem("The task's folder is gone from the machine.");
  const raw = await rawGit(await openCheckout(top));
  const change = new CheckoutChange(own);
  await change.begin();
  // A patch may apply cleanly a second time, so a repeated job needs a record that it was already applied.
  const outcome = `${readSealed(own)?.id} ${undo ? "undone" : "applied"} in ${top}`;
  const { names } = await countsIn(patch);
  if (names.length === 0 || change.outcome() === outcome) return;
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
    // The owner's files may already be in the wanted state.
    if (await succeeds(applyIn(top, !undo, "--check"))) return change.make(top, [], [], outcome);
    throw new Problem(messageOf(error), NOTHING_CHANGED);
  }
  for (const name of names) copyBetween(top, change.before, name);
  for (const name of names) copyBetween(change.before, change.after, name);
  await applyIn(change.after, undo);
  await change.make(top, names, [], outcome);
}
