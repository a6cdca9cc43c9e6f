/** The messages for a path that the sandbox refuses: the cause, and what can be done about it. */

import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { hasAutorunName } from "../policy/autorun-files.ts";
import { hasHiddenName, hiddenTest } from "../policy/hidden-names.ts";
import type { CloneReach } from "../policy/own-folder.ts";
import type { Policy } from "../policy/policy.ts";
import { contains } from "../policy/real-path.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { explain, type Why } from "./view/view.ts";

/** "outside" is a path that no rule covers. "withheld" is a hidden file of the owner's that a clone lacks. */
type Cause = Why | "outside" | "withheld";

const UNCONFINED = 'The machine\'s owner can do it themselves, or approve a job with the profile "full".';
const SHARE_SECRET =
  "If the work needs its values, ask the machine's owner to run `farhand-daemon secret import` on it, or to make an " +
  "exception under `hidden` in policy.toml. Never ask for a value itself.";
const ALLOW_PATH = "The machine's owner can list it under `read` or `write` in a sandbox profile.";

const START_THERE =
  "The folder where a job starts comes first, so start in the smallest one that the work needs. " +
  "The machine's owner can name narrower workspaces in policy.toml, or list whole folders there as `hidden`.";

const REMEDIES: Partial<Record<Cause, string>> = {
  outside:
    "The machine's owner can add it with `farhand-daemon workspace add`, or list it under `read` or `write` in a sandbox profile.",
  withheld: SHARE_SECRET,
  secret: SHARE_SECRET,
  workspace: "The machine's owner can choose another profile.",
  spared: "A change there needs a task of its own.",
  checkout: "The task can ask for a clone of it.",
  "no-checkpoint": "The task can narrow its folder, or ask the owner to go on without undo.",
  frozen: "Work in a folder inside it, or make the file with a file job.",
  elsewhere: "An owner's task can ask for access to read it. A change there needs a task of its own.",
  profile: "The machine's owner can take it out of the profile's `hide` list.",
  system: UNCONFINED,
  private: ALLOW_PATH,
  unlisted:
    process.platform === "darwin"
      ? "The machine's owner can make the folder readable. For Desktop, Documents, Downloads or another disk, they must " +
        "allow node or farhand-daemon in System Settings > Privacy & Security > Files & Folders."
      : "The machine's owner can make the folder readable.",
  "too-large":
    "A job that starts in a smaller part of it gets that part. The machine's owner can move the folder out of the " +
    "workspaces, and list it under `read` in a sandbox profile.",
  partial: "Run git in a job that starts at the top of the checkout.",
  crowded: START_THERE,
  "crowded-read": START_THERE,
  autorun:
    "Make the change in a task that works in a clone, whose review shows it. " +
    'Outside git, the machine\'s owner can do it themselves, or approve a job with the profile "full".',
  "runs-outside": UNCONFINED,
  code: UNCONFINED,
};

export function refusalOf(path: string, cause: Cause): string {
  const sentence =
    cause === "outside"
      ? `${path} is outside the workspaces`
      : cause === "withheld"
        ? `${path} is hidden by the machine's policy, so the task's clone doesn't have it`
        : explain(path, cause);
  return `${sentence}. ${REMEDIES[cause] ?? ""}`.trimEnd();
}

/** What the policy says of a path, where the view has no rule for it. */
export interface Bounds {
  clone: CloneReach | undefined;
  inWorkspace(path: string): boolean;
  hasHiddenName(path: string): boolean;
  hasAutorunName(path: string): boolean;
  /** For a path in the clone: whether the owner's checkout has a hidden file there. */
  isWithheld(path: string): boolean;
}

export function boundsOf({ workspaces, hidden }: Policy, clone: CloneReach | undefined): Bounds {
  const roots = () => workspaceRoots(workspaces).map(({ real }) => real);
  const isHidden = (path: string) => hasHiddenName(hiddenTest(hidden), roots(), path);
  return {
    clone,
    inWorkspace: (path) => roots().some((root) => contains(root, path)),
    hasHiddenName: isHidden,
    hasAutorunName: (path) => roots().some((root) => contains(root, path) && hasAutorunName(relative(root, path))),
    isWithheld(path) {
      const owners = clone && contains(clone.path, path) && join(clone.original, relative(clone.path, path));
      return owners ? isHidden(owners) && existsSync(owners) : false;
    },
  };
}
