/** Tells of the autorun files that were made or replaced while a command ran. No mount can prevent a new one. */
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { recordAutorun } from "../policy/autorun-record.ts";
import { ruleAt, type View } from "./view/view.ts";

const MAX_NAMED = 10;

/** `stampsNow` looks again. `own` is the scope's folder, for a job that works in place. It never rejects. */
export async function reportAutorun(
  view: View,
  stampsNow: () => Promise<Map<string, string>>,
  own: string | undefined,
): Promise<string[]> {
  const before = view.autorun?.stamps;
  if (!before) return [];
  const notes: string[] = [];
  try {
    // A file that the owner replaces loses its cover for a moment, so a protected one counts too.
    const wasInReach = (path: string) => {
      const rule = ruleAt(view.rules, path);
      return rule?.access === "write" || ["autorun", "runs-outside", "secret"].includes(rule?.why ?? "");
    };
    const paths = [...(await stampsNow())]
      .flatMap(([path, stamp]) => (before.get(path) !== stamp && wasInReach(path) ? path : []))
      .sort();
    if (paths.length === 0) return [];
    const more = paths.length > MAX_NAMED ? ` and ${paths.length - MAX_NAMED} more` : "";
    const named = paths.slice(0, MAX_NAMED).map((path) => JSON.stringify(path));
    const note =
      `Sandbox: what the owner's tools run by themselves, outside the sandbox, was made or replaced while this job ran: ` +
      `${named.join(", ")}${more}. The machine's owner should read that before working there, unless the change is theirs.`;
    log.warn(note);
    notes.push(note);
    if (own) recordAutorun(own, paths);
  } catch (error) {
    notes.push(`Sandbox: new hooks and tools' settings couldn't be listed after this job (${messageOf(error)}).`);
  }
  return notes;
}
