import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { codeOf, messageOf, Problem } from "../../common/problem.ts";
import type { PublicAddresses } from "../machines/pairing.ts";
import { type Address, DEFINITIONS, formatAddress, type Values } from "../settings/definitions.ts";

const MAX_ADDRESSES_IN_INVITE = 6;

/** After a restart, every machine dials at once. With a longer backlog, each would give up before its turn came. */
const BACKLOGS = { http: 511, grpc: 64 };

const LISTEN_FAULTS: Record<string, string> = {
  EADDRINUSE: "the port is in use",
  EACCES: "this user may not open that port",
  EADDRNOTAVAIL: "this computer doesn't have that address",
  ENOTFOUND: "the host name is unknown",
};

/** Returns the address with the port that the system chose, if it was 0. */
export async function listen(server: Server, setting: "http" | "grpc", wanted: Address): Promise<Address> {
  try {
    await once(server.listen({ ...wanted, backlog: BACKLOGS[setting] }), "listening");
  } catch (error) {
    throw new Problem(
      `Can't listen on ${formatAddress(wanted)}: ${LISTEN_FAULTS[codeOf(error) ?? ""] ?? messageOf(error)}.`,
      `Choose another address with --${setting} or ${DEFINITIONS[setting].env}.`,
    );
  }
  return { ...wanted, port: (server.address() as AddressInfo).port };
}

const isWildcard = ({ host }: Address) => host === "0.0.0.0" || host === "::";

/** How to reach a listener from this computer. */
export function localAddress(listening: Address): string {
  return formatAddress(isWildcard(listening) ? { ...listening, host: "127.0.0.1" } : listening);
}

/** What invites carry: the configured addresses, or else every way that this computer might be reached. */
export function publicAddresses(values: Values, http: Address, grpc: Address): PublicAddresses {
  const interfaces = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
  const outward = interfaces
    .filter(({ internal, family }) => !internal && family === "IPv4")
    .map(({ address }) => address);
  const hosts = [...outward.slice(0, MAX_ADDRESSES_IN_INVITE - 2), hostname(), "127.0.0.1"];
  const ways = (listening: Address) =>
    (isWildcard(listening) ? hosts : [listening.host]).map((host) => formatAddress({ ...listening, host }));
  return {
    addresses: values.public_grpc ? [formatAddress(values.public_grpc)] : ways(grpc),
    url: values.public_url ?? `${values["tls.cert"] ? "https" : "http"}://${ways(http)[0]}`,
  };
}
