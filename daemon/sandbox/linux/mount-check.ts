import { readFileSync } from "node:fs";
import { fromLatin1 } from "../../policy/raw-path.ts";
import { ancestorsOf } from "../view/view.ts";
import type { MountPlan } from "./mounts.ts";

/** For each mount point, what is mounted there. A name is a device, and a path within it. */
type MountTable = Map<string, { name: string; label: string | undefined; readOnly: boolean }[]>;

/**
 * The first planned mount that a finished sandbox doesn't have, if any. bubblewrap follows links, so a running job that
 * swaps a folder for one at the right moment could have anything mounted anywhere. A mount also falls off when the
 * owner replaces the file beneath it. Hence no command is handed over before this has looked. It goes by the kernel's
 * table and opens no path, which that job could swap again.
 */
export function misplacedMount(pid: number, { expected }: MountPlan): string | undefined {
  const [inside, outside] = [mountTable(pid), mountTable("self")];
  const isInPlace = ({ path, source, label, readOnly }: MountPlan["expected"][number]) =>
    (inside.get(path) ?? [])
      .filter((mount) => (!readOnly || mount.readOnly) && (!label || mount.label === label))
      .some(({ name }) => source === undefined || isNameOf(name, source, outside));
  return expected.find((mount) => !isInPlace(mount))?.path;
}

/** For each mount point in a sandbox, whether the mount on top is read-only. */
export const mountPointsOf = (pid: number) =>
  new Map([...mountTable(pid)].map(([path, mounts]) => [path, mounts.at(-1)?.readOnly === true]));

/** Whether the table would give a mount of `source` this name. */
function isNameOf(name: string, source: string, table: MountTable): boolean {
  return [source, ...ancestorsOf(source)].some((mountPoint) => {
    const rest = mountPoint === "/" ? source : source.slice(mountPoint.length);
    return table.get(mountPoint)?.some((mount) => mount.name + rest === name);
  });
}

function mountTable(pid: number | "self"): MountTable {
  const table: MountTable = new Map();
  for (const line of readFileSync(`/proc/${pid}/mountinfo`, "latin1").split("\n")) {
    const [, , device, root, mountPoint, options = "", ...rest] = line.split(" ").map(unescaped);
    const label = rest[rest.indexOf("-") + 2];
    const mount = { name: `${device}${root === "/" ? "" : root}`, label, readOnly: options.startsWith("ro") };
    if (mountPoint) table.set(mountPoint, [...(table.get(mountPoint) ?? []), mount]);
  }
  return table;
}

function unescaped(bytes: string): string {
  const field = /[\x80-\xff]/.test(bytes) ? fromLatin1(bytes) : bytes;
  if (!field.includes("\\")) return field;
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}
