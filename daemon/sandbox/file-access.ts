import { relative, sep } from "node:path";
import { Problem } from "../../common/problem.ts";
import { contains } from "../policy/real-path.ts";
import { hiddenTest } from "./view/hidden-names.ts";
import { explain, ruleAt, type View } from "./view/view.ts";

/** A job that the rules forbid, as opposed to one that went wrong. */
export class Denial extends Problem {}

interface Wanted {
  /** A real path. */
  path: string;
  access: "read" | "write";
}

/** Holds a file job to the view that a command would get. Unlike a mount, it also covers what doesn't exist yet. */
export function requireAccess(
  { path, access }: Wanted,
  view: View,
  hidden: { names: string[]; roots: string[] },
): void {
  const remedy = "Ask the machine's owner if the work needs it.";
  const rule = ruleAt(view.rules, path);
  if (!rule) throw new Denial(`${path} is outside the workspaces, or hidden.`, remedy);
  if (rule.access === "hidden") throw new Denial(`${explain(path, rule.why)}.`, remedy);
  if (hasHiddenName(path, hidden.names, hidden.roots)) throw new Denial(`${explain(path, "secret")}.`, remedy);
  if (access === "read") return;
  // On a disk that folds case, a missing file can be made under any spelling.
  const guard = view.guards.find((guard) => contains(guard.path.toLowerCase(), path.toLowerCase()));
  const why = rule.access === "read" ? rule.why : guard?.why;
  if (why) throw new Denial(`${explain(path, why)}.`, remedy);
}

function hasHiddenName(path: string, patterns: string[], roots: string[]): boolean {
  const isHidden = hiddenTest(patterns);
  return roots.some((root) => {
    const names = contains(root, path) && root !== path ? relative(root, path).split(sep) : [];
    return names.some((_, index) => isHidden(names.slice(0, index + 1).join(sep), index < names.length - 1));
  });
}
