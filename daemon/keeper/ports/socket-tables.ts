/** Parses each system's table of listening TCP sockets. */

export interface ListeningSocket {
  /** The address to connect to. For a socket on every address, that is loopback. */
  host: string;
  port: number;
  /** Identifies the socket's owner: by inode on Linux, by pid on Windows, and by family and address on macOS. */
  holder: string;
}

const LINUX_ROW = /^ *\d+: (\w+):(\w{4}) 0+:0000 0A(?: +\S+){5} +(\d+)/gm;
const MACOS_ROW = /^tcp(4|6|46)\s+\d+\s+\d+\s+(\S+)\.(\d+)\s+\S+\s+LISTEN/gm;
/** Windows translates the word LISTENING, so a listener is recognised by having no peer. */
const WINDOWS_ROW = /^\s*TCP\s+\[?([^\s\]]+)\]?:(\d+)\s+(?:0\.0\.0\.0|\[::\]):0\s+.*?(\d+)\s*$/gm;

const connectable = (host: string) => (host === "0.0.0.0" ? "127.0.0.1" : host === "::" ? "::1" : host);

/** Takes /proc/net/tcp and tcp6. */
export function linuxSockets(table: string): ListeningSocket[] {
  return [...table.matchAll(LINUX_ROW)].map(([, address = "", port = "", holder = ""]) => ({
    host: connectable(linuxAddress(address)),
    port: Number.parseInt(port, 16),
    holder,
  }));
}

/** Each group of four bytes is reversed. Java binds 127.0.0.1 as an IPv4-mapped IPv6 address. */
function linuxAddress(hex: string): string {
  const bytes = Buffer.from(hex.replace(/^0{16}FFFF0000/, ""), "hex").swap32();
  if (bytes.length === 4) return bytes.join(".");
  return new URL(`http://[${bytes.toString("hex").match(/.{4}/g)?.join(":")}]`).hostname.slice(1, -1);
}

/** Takes the output of `netstat -anl -p tcp`, which has every user's sockets but doesn't say whose they are. */
export function macosSockets(table: string): ListeningSocket[] {
  return [...table.matchAll(MACOS_ROW)].map(([, family, address = "", port]) => ({
    host: address === "*" ? (family === "6" ? "::1" : "127.0.0.1") : address,
    port: Number(port),
    holder: `IPv${family === "4" ? 4 : 6} ${address}:${port}`,
  }));
}

/**
 * Parses the output of `lsof -Ftn` for some processes. Returns their sockets in the `holder` form of `macosSockets`.
 */
export function macosHolders(listing: string): string[] {
  return [...listing.matchAll(/^t(IPv[46])\nn\[?([^\s\]]+)\]?:(\d+)$/gm)].map(
    ([, family, address, port]) => `${family} ${address}:${port}`,
  );
}

/** Takes the output of `netstat -ano`. */
export function windowsSockets(table: string): ListeningSocket[] {
  return [...table.matchAll(WINDOWS_ROW)].map(([, host = "", port, holder = ""]) => ({
    host: connectable(host),
    port: Number(port),
    holder,
  }));
}
