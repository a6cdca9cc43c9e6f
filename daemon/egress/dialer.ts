import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import type { Duplex } from "node:stream";
import { checkServerIdentity, connect as connectTls, type SecureContext } from "node:tls";
import { codeOf, messageOf } from "../../common/problem.ts";
import { askForTunnel, type UpstreamProxy, upstreamProxyFor } from "../../common/upstream-proxy.ts";
import { isLoopback, isPublicAddress } from "../net/address.ts";
import { endWith } from "../net/end-with.ts";
import { formatTarget, type Target } from "../net/target.ts";
import { Refusal } from "./refusal.ts";
import { Standing } from "./standing.ts";

const CONNECT_TIMEOUT_MS = 30_000;
const KEEP_ALIVE_MS = 60_000;
const NEXT_ADDRESS_MS = 1000;

/** The machine's network, as far as the proxy depends on it. */
export interface Network {
  env: NodeJS.ProcessEnv;
  resolve(name: string): Promise<string[]>;
  isPublic(address: string): boolean;
}

export const SYSTEM_NETWORK: Network = {
  env: process.env,
  resolve: async (name) => (await lookup(name, { all: true })).map(({ address }) => address),
  isPublic(address) {
    const own = Object.values(networkInterfaces()).flatMap((entries = []) => entries.map((entry) => entry.address));
    return isPublicAddress(address, own);
  },
};

export const howToAllow = (target: Target) =>
  `The machine's owner can allow it with \`farhand-daemon allow ${formatTarget(target)}\`.`;

export const notPublic = (target: Target) =>
  new Refusal(
    403,
    `refused ${formatTarget(target)}: it is a loopback, private or link-local address. ${howToAllow(target)}`,
  );

/** Opens connections from the machine to targets that the policy has let through. */
export class Dialer {
  readonly #network: Network;
  readonly #trusted: () => SecureContext;

  constructor(network: Network, trusted: () => SecureContext) {
    this.#network = network;
    this.#trusted = trusted;
  }

  /** Opens a byte stream to the target. The signal ends it, during or after connecting. */
  async open(target: Target, standing: Standing, signal: AbortSignal): Promise<Duplex> {
    const { socket, proxy } = await this.firstHop(target, standing, "https", signal);
    const status = proxy ? await askForTunnel(proxy, socket, target, signal) : 200;
    if (!proxy || status === 200) return socket;
    throw new Refusal(
      502,
      `can't reach ${formatTarget(target)}: the machine's upstream proxy, ${formatTarget(proxy)}, answered ${status}.`,
    );
  }

  /** Connects to the target, or to the upstream proxy if the target is reached through one. */
  async firstHop(
    target: Target,
    standing: Standing,
    scheme: "http" | "https",
    signal: AbortSignal,
  ): Promise<{ socket: Duplex; proxy?: UpstreamProxy }> {
    const proxy = this.#proxyFor(target, scheme);
    if (!proxy) return { socket: await connectTo(await this.#addressesOf(target, standing), target, signal) };
    if (standing !== Standing.NAMED) {
      // Behind a proxy, outside names often don't resolve at all. So a host is refused only if it resolves to an
      // address that isn't public.
      const addresses = await this.#resolve(target.host).catch(() => []);
      if (!addresses.every(this.#network.isPublic)) throw notPublic(target);
    }
    try {
      const socket = await connectTo(await this.#resolve(proxy.host), proxy, signal);
      return { socket: proxy.tls ? await this.secure(socket, proxy, signal) : socket, proxy };
    } catch (error) {
      const cause = codeOf(error) ?? "its certificate isn't trusted";
      throw new Refusal(502, `can't reach the machine's upstream proxy, ${formatTarget(proxy)}: ${cause}.`);
    }
  }

  /** Resolves once the other end has proved to be the target, so nothing is sent before that. */
  async secure(socket: Duplex, target: Target, signal: AbortSignal): Promise<Duplex> {
    const secured = connectTls({
      socket,
      servername: isIP(target.host) ? undefined : target.host,
      secureContext: this.#trusted(),
      rejectUnauthorized: true,
      checkServerIdentity: (_name, certificate) => checkServerIdentity(target.host, certificate),
    });
    try {
      await once(endWith(signal, secured), "secureConnect", { signal });
      return secured;
    } catch (error) {
      throw new Refusal(
        502,
        `can't make a trusted TLS connection to ${formatTarget(target)}: ${codeOf(error) ?? messageOf(error)}. ` +
          "If the host has a private CA, name its file in the daemon's NODE_EXTRA_CA_CERTS.",
      );
    }
  }

  #proxyFor(target: Target, scheme: "http" | "https"): UpstreamProxy | undefined {
    try {
      return upstreamProxyFor(this.#network.env, target, scheme);
    } catch (error) {
      throw new Refusal(502, `can't go on: ${messageOf(error)}.`);
    }
  }

  async #addressesOf(target: Target, standing: Standing): Promise<string[]> {
    const found = await this.#resolve(target.host);
    const allowed = standing === Standing.NAMED ? found : found.filter(this.#network.isPublic);
    if (allowed.length === 0) throw notPublic(target);
    return allowed;
  }

  async #resolve(host: string): Promise<string[]> {
    if (isIP(host)) return [host];
    // Loopback names skip the resolver, which could map them to another host. Secrets go to them in plain HTTP.
    return isLoopback(host) ? ["127.0.0.1", "::1"] : this.#network.resolve(host);
  }
}

/** Rejects if a connection is slow to open. The connection's own signal must still close it. */
export function inTime<T>(target: Target, opening: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const late = () =>
      reject(new Refusal(504, `can't reach ${formatTarget(target)}: no answer in ${CONNECT_TIMEOUT_MS / 1000} s.`));
    const timer = setTimeout(late, CONNECT_TIMEOUT_MS);
    void opening.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Tries the addresses that were checked and no others: a second look-up could give a different answer. */
async function connectTo(addresses: string[], { host, port }: Target, signal: AbortSignal): Promise<Socket> {
  signal.throwIfAborted();
  const checked = addresses.map((address) => ({ address, family: isIP(address) }));
  const socket = connect({
    host,
    port,
    lookup: (_name, _options, found) => setImmediate(found, null, checked),
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_MS,
    allowHalfOpen: true,
  });
  await once(endWith(signal, socket), "connect", { signal });
  return socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
}
