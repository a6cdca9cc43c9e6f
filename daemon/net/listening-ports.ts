import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const NETSTAT_TIMEOUT_MS = 2000;
const MAX_NETSTAT_BYTES = 16 * 1024 * 1024;
/** A row of /proc/net/tcp or tcp6 that listens on every address or on loopback. Addresses are in reversed hex. */
const LINUX_LISTENER = /^ *\d+: (?:0+|0+1000000|(?:0+FFFF0000)?\w{6}7F):(\w{4}) 0+:0000 0A /gm;
const MACOS_LISTENER = /^tcp\S*\s+\d+\s+\d+\s+(?:\*|::1|127\.\d+\.\d+\.\d+)\.(\d+)\s+\S+\s+LISTEN/gm;

/** The TCP ports at which this machine's loopback has a listener, lowest first. It connects to none of them. */
export function listeningPorts(): number[] {
  const ports = process.platform === "linux" ? onLinux() : onMacos();
  return [...new Set(ports)].sort((a, b) => a - b);
}

function onLinux(): number[] {
  return ["/proc/net/tcp", "/proc/net/tcp6"]
    .filter((table) => existsSync(table))
    .flatMap((table) => [...readFileSync(table, "latin1").matchAll(LINUX_LISTENER)])
    .map(([, port = ""]) => Number.parseInt(port, 16));
}

function onMacos(): number[] {
  const limits = { timeout: NETSTAT_TIMEOUT_MS, maxBuffer: MAX_NETSTAT_BYTES };
  const table = execFileSync("/usr/sbin/netstat", ["-an", "-p", "tcp"], { encoding: "latin1", ...limits });
  return [...table.matchAll(MACOS_LISTENER)].map(([, port]) => Number(port));
}
