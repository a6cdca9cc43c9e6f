/** Linux under Windows Subsystem for Linux. */
import { existsSync } from "node:fs";
import { release } from "node:os";
import { readSystemFile } from "./system-files.ts";

/** Undefined outside WSL. A container of Docker Desktop has WSL 2's kernel, but not its folder in /run. */
export function wslVersion(kernel = release(), hasRunFolder = existsSync("/run/WSL")): 1 | 2 | undefined {
  if (kernel.endsWith("-Microsoft")) return 1;
  return hasRunFolder ? 2 : undefined;
}

/** Where Windows' drives are mounted, such as /mnt/c. Each kind of such a mount has "drvfs" somewhere in its line. */
export function windowsDrives(mounts = wslVersion() ? readSystemFile("/proc/self/mounts") : ""): string[] {
  const points = mounts.split("\n").flatMap((line) => {
    const [source, point, ...rest] = line.split(" ");
    return point && [source, ...rest].join(" ").includes("drvfs") ? point : [];
  });
  return points.map((point) =>
    point.replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))),
  );
}

export const isOnDrive = (path: string, drives: string[]) => drives.some((drive) => `${path}/`.startsWith(`${drive}/`));
