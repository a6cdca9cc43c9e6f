import { readSystemFile } from "../processes/system-files.ts";

export interface WritableMount {
  device: string;
  path: string;
  type: string;
  source: string;
}

/** The mounts that a process can write to, on Linux. */
export function writableMounts(pid: number | "self"): WritableMount[] {
  return readSystemFile(`/proc/${pid}/mountinfo`)
    .split("\n")
    .flatMap((line) => {
      const [own = "", shared = ""] = line.split(" - ");
      const [, , device = "", , escaped = "", options = ""] = own.split(" ");
      const [type = "", source = ""] = shared.split(" ");
      const path = escaped.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
      return options.startsWith("rw") ? { device, path, type, source } : [];
    });
}
