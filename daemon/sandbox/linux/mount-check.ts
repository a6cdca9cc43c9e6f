import { lstatSync, readFileSync } from "node:fs";
import type { MountPlan } from "./mounts.ts";

/**
 * The first planned mount that a finished sandbox doesn't have, if any. bubblewrap follows links, so a running job that
 * swaps a folder for one at the right moment could have anything mounted anywhere. A mount also falls off when the
 * owner replaces the file beneath it. Hence no command is handed over before this has looked.
 */
export function misplacedMount(pid: number, { expected }: MountPlan): string | undefined {
  const table = readFileSync(`/proc/${pid}/mountinfo`, "utf8").split("\n");
  const mountPoints = new Set(table.map((line) => unescaped(line.split(" ", 5)[4] ?? "")));
  return expected.find(({ path, id }) => !mountPoints.has(path) || (id && idAt(`/proc/${pid}/root${path}`) !== id))
    ?.path;
}

const unescaped = (field: string) =>
  field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));

function idAt(path: string): string | undefined {
  try {
    const { dev, ino } = lstatSync(path);
    return `${dev}:${ino}`;
  } catch {
    // Out of reach counts as wrong.
    return undefined;
  }
}
