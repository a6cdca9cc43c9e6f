import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { fromLatin1 } from "../../policy/raw-path.ts";
import type { MountPlan } from "./mounts.ts";

/** For each mount point, what is mounted there. A name is a device, and a path within it. */
type MountTable = Map<string, { name: string; label: string; readOnly: boolean }[]>;

/**
 * Captures from a line of mountinfo: the device, root, mount point, "ro" or "rw", and label. Spaces and newlines in
 * names are escaped.
 */
const MOUNT_LINE = /\d+ \d+ ([^ ]+) ([^ ]+) ([^ ]+) (r[ow])[^\n]*? - [^ ]+ ([^ ]*)[^\n]*\n/g;

/**
 * Returns the first planned mount that a finished sandbox lacks, if any. No command may start before this check.
 * bubblewrap follows links, so a running job that swaps a folder for a link at the right moment could get anything
 * mounted anywhere. A mount is also dropped when the owner replaces the file beneath it. The check reads the kernel's
 * mount table and opens no path, because that job could swap the path again.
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
  for (let mountPoint = source; ; mountPoint = dirname(mountPoint)) {
    const restFrom = mountPoint === "/" ? 0 : mountPoint.length;
    if (table.get(mountPoint)?.some((mount) => mount.name + source.slice(restFrom) === name)) return true;
    if (dirname(mountPoint) === mountPoint) return false;
  }
}

function mountTable(pid: number | "self"): MountTable {
  const table: MountTable = new Map();
  const text = readFileSync(`/proc/${pid}/mountinfo`, "latin1");
  for (const [, device, root = "", point = "", options, label = ""] of text.matchAll(MOUNT_LINE)) {
    const name = `${device}${root === "/" ? "" : unescaped(root)}`;
    const [mount, mountPoint] = [{ name, label, readOnly: options === "ro" }, unescaped(point)];
    if (!table.get(mountPoint)?.push(mount)) table.set(mountPoint, [mount]);
  }
  return table;
}

function unescaped(bytes: string): string {
  const field = /[\x80-\xff]/.test(bytes) ? fromLatin1(bytes) : bytes;
  if (!field.includes("\\")) return field;
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}
