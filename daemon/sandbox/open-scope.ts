import { mkdtempSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import type { Target } from "../net/target.ts";
import { removeSync } from "../processes/remove.ts";
import type { ScopeSandbox } from "./backend.ts";
import { chooseBackend } from "./choose-backend.ts";
import { ScopeNetwork } from "./linux/scope-network.ts";
import { LoopbackRelays } from "./loopback-relays.ts";

/** The keeper's proxy, as scopes use it. */
export interface ScopeProxy {
  /** Returns a function that closes the socket. */
  listenFor(scope: string, unixSocketPath: string): Promise<() => void>;
  loopbackPort(): Promise<number>;
  relay(scope: string, target: Target, client: Socket): void;
}

export interface OpenScope {
  sandbox: ScopeSandbox;
  relays: LoopbackRelays;
  close(): void;
}

/** Each scope has its own socket to the proxy. That tells the proxy the scope of a client that sends no password. */
export function openScope(id: string, keeperFolder: string, proxy: ScopeProxy): OpenScope {
  const folder = mkdtempSync(join(keeperFolder, "scope-"));
  let closeSocket = () => {};
  const sandbox = chooseBackend(folder, {
    async listenOn(path) {
      closeSocket = await proxy.listenFor(id, path);
    },
    loopbackPort: () => proxy.loopbackPort(),
  }).openScope();
  const relays = new LoopbackRelays({
    listen: async (targets) => (await ScopeNetwork.withSocketIn(folder)?.listen(targets)) ?? new Map(),
    connect: (target, client) => proxy.relay(id, target, client),
  });
  return {
    sandbox,
    relays,
    close() {
      void relays.update([]);
      sandbox.close();
      closeSocket();
      removeSync(folder, { recursive: true, force: true });
    },
  };
}
