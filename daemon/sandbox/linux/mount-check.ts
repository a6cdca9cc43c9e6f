import { readFileSync } from "node:fs";
import { ancestorsOf } from "../view/view.ts";
import type { MountPlan } from "./mounts.ts";

/** For each mount point, what is mounted there: a device, and a path within it. */
type MountTable = Map<string, string[]>;

/**
 * The first planned mount that a finished sandbox doesn't have, if any. bubblewrap follows links, so a running job that
 * swaps a folder for one at the right moment could have anything mounted anywhere. A mount also falls off when the
 * owner replaces the file beneath it. Hence no command is handed over before this has looked. It goes by the kernel's
 * table and opens no path, which that job could swap again.
 */
export function misplacedMount(pid: number, { expected }: MountPlan): string | undefined {
  const [inside, outside] = [mountTable(pid), mountTable("self")];
  const isInPlace = ({ path, source }: MountPlan["expected"][number]) => {
    const mounted = inside.get(path) ?? [];
    return source === undefined ? mounted.length > 0 : namesOf(source, outside).some((name) => mounted.includes(name));
  };
  return expected.find((mount) => !isInPlace(mount))?.path;
}

/** How the table would name a mount of this path. */
function namesOf(source: string, table: MountTable): string[] {
  return [source, ...ancestorsOf(source)].flatMap((mountPoint) => {
    const rest = mountPoint === "/" ? source : source.slice(mountPoint.length);
    return table.get(mountPoint)?.map((name) => name + rest) ?? [];
  });
}

function mountTable(pid: number | "self"): MountTable {
  const table: MountTable = new Map();
  for (const line of readFileSync(`/proc/${pid}/mountinfo`, "utf8").split("\n")) {
    const [, , device, root, mountPoint] = line.split(" ", 5).map(unescaped);
    if (mountPoint) table.set(mountPoint, [...(table.get(mountPoint) ?? []), `${device}${root === "/" ? "" : root}`]);
  }
  return table;
}

function unescaped(field: string): string {
  if (!field.includes("\\")) return field;
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}
