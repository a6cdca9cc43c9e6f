/** How much memory and how many threads a job has. Address space that is only reserved, and cached files, don't count. */

import { execFile } from "node:child_process";
import { readdirSync, statfsSync } from "node:fs";
import type { ProcessEntry } from "../processes/process-table.ts";
import type { ProcessTree } from "../processes/process-tree.ts";
import { numberIn, readSystemFile } from "../processes/system-files.ts";
import { writableMounts } from "./mount-table.ts";
import { filesOpenForWriting, unlessGone } from "./open-files.ts";

const POWERSHELL_TIMEOUT_MS = 20_000;
const MAX_TABLE_BYTES = 16 * 1024 * 1024;
const WINDOWS_TABLE =
  "Get-CimInstance Win32_Process | ForEach-Object { $_.ProcessId, $_.ParentProcessId, $_.PrivatePageCount, $_.ThreadCount, $_.CreationDate.Ticks -join ' ' }";

export interface Usage {
  memoryBytes: number;
  threads: number;
}

export const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

/**
 * `init` is the first process of the job's sandbox, if it has one. Unless `exactly`, a page that several processes share
 * counts once for each, which is far cheaper to find out.
 */
export function usageOf(members: ProcessEntry[], init: number | undefined, exactly: boolean): Usage {
  const threads = sum(members.map((member) => member.threads));
  if (process.platform !== "linux")
    return { threads, memoryBytes: sum(members.map((each) => each.residentBytes ?? 0)) };
  const pids = members.map(({ pid }) => pid);
  const holders = exactly ? members.filter((member) => !borrowsMemory(member, pids)) : members;
  const held = holders.map(({ pid }) => memoryOf(pid, exactly));
  const unnamed = filesOpenForWriting(pids).filter(({ isMemory }) => isMemory);
  const inFiles = sum(unnamed.map(({ bytes }) => bytes)) + (init ? bytesInOwnFolders(init) : 0);
  // Shared memory that is mapped is mostly these same files.
  const shared = Math.max(inFiles, sum(held.map((each) => each.shared)));
  return { threads, memoryBytes: sum(held.map((each) => each.own)) + shared };
}

/**
 * Python, Go, Java and make start programs with vfork. Until its exec the child uses its parent's memory, and Linux shows
 * all of that under both. Meanwhile their figures are the same, and the thread that started the child is in state D.
 */
function borrowsMemory({ pid, parent }: ProcessEntry, members: number[]): boolean {
  const mapped = (of: number) => numberIn(readSystemFile(`/proc/${of}/status`), "RssFile");
  if (!members.includes(parent) || mapped(pid) !== mapped(parent)) return false;
  const threads = unlessGone(() => readdirSync(`/proc/${parent}/task`)) ?? [];
  return threads.some((thread) => /^State:\s+D/m.test(readSystemFile(`/proc/${parent}/task/${thread}/status`)));
}

function memoryOf(pid: number, exactly: boolean): { own: number; shared: number } {
  const shares = exactly ? readSystemFile(`/proc/${pid}/smaps_rollup`) : "";
  const hasShares = shares.includes("Pss_Anon");
  const text = hasShares ? shares : readSystemFile(`/proc/${pid}/status`);
  const bytes = (share: string, whole: string) => 1024 * (numberIn(text, hasShares ? share : whole) ?? 0);
  return { own: bytes("Pss_Anon", "RssAnon") + bytes("SwapPss", "VmSwap"), shared: bytes("Pss_Shmem", "RssShmem") };
}

/** A sandbox's home folder, /var/tmp and /dev/shm are held in memory. */
function bytesInOwnFolders(init: number): number {
  const machines = new Set(writableMounts("self").map(({ device }) => device));
  const own = writableMounts(init).filter(({ type, device }) => type === "tmpfs" && !machines.has(device));
  const paths = new Map(own.toReversed().map(({ device, path }) => [device, path]));
  const disks = [...paths.values()].flatMap((path) => unlessGone(() => statfsSync(`/proc/${init}/root${path}`)) ?? []);
  return sum(disks.map(({ blocks, bfree, bsize }) => (blocks - bfree) * bsize));
}

/** Asks Windows for its processes, and gives the usage of a job's tree. */
export async function usageOnWindows(trees: ProcessTree[]): Promise<(tree: ProcessTree) => Usage> {
  const membersOf = await treesOnWindows(trees);
  return (tree) => {
    const members = membersOf(tree);
    return { memoryBytes: sum(members.map((row) => row.memoryBytes)), threads: sum(members.map((row) => row.threads)) };
  };
}

/** Asks Windows for its processes, and gives those of a job's tree. */
export async function treesOnWindows(trees: ProcessTree[]) {
  const roots = new Map(await Promise.all(trees.map(async (tree) => [tree, await tree.rootsOnWindows()] as const)));
  const table = await new Promise<string>((resolve) => {
    const options = { windowsHide: true, timeout: POWERSHELL_TIMEOUT_MS, maxBuffer: MAX_TABLE_BYTES };
    const args = ["-NoProfile", "-NonInteractive", "-Command", WINDOWS_TABLE];
    execFile("powershell.exe", args, options, (_error, output) => resolve(output));
  });
  const rows = table.split("\n").map((line) => {
    const [pid = 0, parent = 0, memoryBytes = 0, threads = 0, born = 0] = line.trim().split(" ").map(Number);
    return { pid, parent, memoryBytes, threads, born };
  });
  return (asked: ProcessTree) => {
    const tree = new Set(rows.filter(({ pid }) => roots.get(asked)?.includes(pid)));
    // Compare start times, because a process keeps its parent's pid even after a younger process has reused it.
    for (const { pid, born } of tree) for (const row of rows) if (row.parent === pid && row.born >= born) tree.add(row);
    return [...tree];
  };
}
