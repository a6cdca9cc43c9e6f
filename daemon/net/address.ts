/** Decides which IP addresses belong to the public internet. It does no DNS lookups. */
import { BlockList, isIP } from "node:net";

const family = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");

function ranges(...lines: string[]): BlockList {
  const list = new BlockList();
  for (const range of lines.flatMap((line) => line.split(" "))) {
    const [network = "", prefix] = range.split("/");
    list.addSubnet(network, Number(prefix), family(network));
  }
  return list;
}

/** An IPv4 range also matches its IPv4-mapped IPv6 form. The unspecified addresses reach this machine too. */
const LOOPBACK = ranges("127.0.0.0/8 0.0.0.0/32 ::1/128 ::/128");
const NOT_PUBLIC = ranges(
  "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16",
  // Private networks, and the shared range that carriers and Tailscale use.
  "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10",
  // Protocol use, documentation, benchmarks, multicast and reserved.
  "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3",
  // Azure serves each virtual machine its configuration here.
  "168.63.129.16/32",
  // Teredo and 6to4, which tunnel to any IPv4 address, and documentation.
  "2001::/23 2002::/16 2001:db8::/32 3fff::/20",
);
const GLOBAL_IPV6 = ranges("2000::/3");
/** Mapped and NAT64 addresses, which end in the IPv4 address that they lead to. */
const CARRIES_IPV4 = ranges("::ffff:0:0/96 64:ff9b::/96");

/** `own` are this machine's addresses. They count as private, because firewalls don't block the machine itself. */
export function isPublicAddress(address: string, own: string[]): boolean {
  const plain = plainAddress(address);
  if (plain === undefined || NOT_PUBLIC.check(plain, family(plain))) return false;
  if (family(plain) === "ipv6" && !GLOBAL_IPV6.check(plain, "ipv6")) return false;
  return !own.some((mine) => plainAddress(mine) === plain);
}

/** Whether a name or address means this machine without any look-up. */
export function isLoopback(host: string): boolean {
  return isIP(host) ? LOOPBACK.check(host, family(host)) : /(^|\.)localhost$/.test(host);
}

/** The canonical form of an address. Undefined if it is invalid or has a zone id, which only local addresses need. */
function plainAddress(address: string): string | undefined {
  if (isIP(address) === 4) return address;
  if (!isIP(address) || address.includes("%")) return undefined;
  const short = new URL(`http://[${address}]`).hostname.slice(1, -1);
  if (!CARRIES_IPV4.check(short, "ipv6")) return short;
  const groups = short.split(":").slice(-2);
  return Buffer.from(groups.map((group) => group.padStart(4, "0")).join(""), "hex").join(".");
}
