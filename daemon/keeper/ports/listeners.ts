/**
 * Finds the ports on which a scope's own processes listen. Other processes hold the sockets of the proxy, of the relays
 * to the machine's services and of the owner's servers, so those are never listed.
 */
import { execFile } from "node:child_process";
import { readdirSync, readlinkSync } from "node:fs";
import type { Duplex } from "node:stream";
import { unlessGone } from "../../limits/open-files.ts";
import { treesOnWindows } from "../../limits/usage.ts";
import type { Target } from "../../net/target.ts";
import { listProcesses } from "../../processes/process-table.ts";
import type { ProcessTree } from "../../processes/process-tree.ts";
import { readSystemFile } from "../../processes/system-files.ts";
import { type ListeningSocket, linuxSockets, macosHolders, macosSockets, windowsSockets } from "./socket-tables.ts";

const PROGRAM_LIMITS = { timeout: 5000, maxBuffer: 16 * 1024 * 1024, windowsHide: true };
const MAX_DESCRIPTORS_OF_A_PROCESS = 2000;

/** What the search for ports needs to know about a running command. */
export interface ServingCommand {
  jobId: string;
  tree: ProcessTree;
  isConfined: boolean;
  /** Undefined where the command uses the machine's own network. `pid` is a process in the private one. */
  network: { pid: number; dial(port: number, host: string): Promise<Duplex | undefined> } | undefined;
}

export interface Listener extends Target {
  command: ServingCommand;
  /** A process outside the scope listens at this port too, and might get the connection. */
  isShared: boolean;
}

/** The listening sockets in a command's network. `holders` identifies those that belong to the command. */
interface Sighting {
  command: ServingCommand;
  sockets: ListeningSocket[];
  holders: string[];
}

/** Returns one listener for each port, lowest port first. All `commands` must be of one scope. */
export async function listenersOf(commands: ServingCommand[]): Promise<Listener[]> {
  const look = process.platform === "linux" ? onLinux : process.platform === "win32" ? onWindows : onMacos;
  const sightings = commands.length > 0 ? await look(commands) : [];
  const ofScope = new Set(sightings.flatMap(({ holders }) => holders));
  const byPort = new Map<number, Listener>();
  for (const { command, sockets, holders } of sightings) {
    const foreignPorts = new Set(sockets.filter(({ holder }) => !ofScope.has(holder)).map(({ port }) => port));
    const ofCommand = new Set(holders);
    for (const { host, port, holder } of sockets) {
      if (!ofCommand.has(holder) || byPort.has(port)) continue;
      byPort.set(port, { host, port, command, isShared: foreignPorts.has(port) });
    }
  }
  return [...byPort.values()].sort((a, b) => a.port - b.port);
}

function onLinux(commands: ServingCommand[]): Sighting[] {
  const processes = listProcesses();
  return commands.map((command) => {
    const tables = ["tcp", "tcp6"].map((name) => readSystemFile(`/proc/${command.network?.pid ?? "self"}/net/${name}`));
    const holders = command.tree.members(processes).flatMap(({ pid }) => socketInodesOf(pid));
    return { command, sockets: linuxSockets(tables.join("")), holders };
  });
}

function socketInodesOf(pid: number): string[] {
  const descriptors = unlessGone(() => readdirSync(`/proc/${pid}/fd`)) ?? [];
  return descriptors
    .sort((a, b) => Number(a) - Number(b))
    .slice(0, MAX_DESCRIPTORS_OF_A_PROCESS)
    .flatMap((name) => unlessGone(() => /^socket:\[(\d+)\]$/.exec(readlinkSync(`/proc/${pid}/fd/${name}`))?.[1]) ?? []);
}

async function onMacos(commands: ServingCommand[]): Promise<Sighting[]> {
  const processes = listProcesses();
  const sockets = macosSockets(await outputOf("/usr/sbin/netstat", ["-anl", "-p", "tcp"]));
  return Promise.all(
    commands.map(async (command) => {
      const pids = command.tree.members(processes).map(({ pid }) => pid);
      const args = ["-nPw", "-a", "-iTCP", "-sTCP:LISTEN", "-Ftn", "-p", pids.join(",")];
      return { command, sockets, holders: pids.length > 0 ? macosHolders(await outputOf("/usr/sbin/lsof", args)) : [] };
    }),
  );
}

async function onWindows(commands: ServingCommand[]): Promise<Sighting[]> {
  const membersOf = await treesOnWindows(commands.map(({ tree }) => tree));
  const sockets = windowsSockets(await outputOf("netstat.exe", ["-ano"]));
  return commands.map((command) => ({ command, sockets, holders: membersOf(command.tree).map(({ pid }) => `${pid}`) }));
}

/**
 * Exit code 1 is accepted: `lsof` returns it if any given process has no such socket, but still lists the rest. Output
 * that was cut short is discarded.
 */
function outputOf(program: string, args: string[]): Promise<string> {
  return new Promise((resolve) => {
    execFile(program, args, PROGRAM_LIMITS, (error, output) => resolve(!error || error.code === 1 ? output : ""));
  });
}
