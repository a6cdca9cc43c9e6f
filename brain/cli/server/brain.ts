import { mkdirSync } from "node:fs";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { tryLock } from "../../../common/lock.ts";
import { log } from "../../../common/log.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { createApiServer } from "../../api/server.ts";
import { newToken } from "../../api/tokens.ts";
import { configureSources } from "../../connectors/configure.ts";
import { openSources } from "../../connectors/sources.ts";
import { type Authority, loadAuthority } from "../../machines/authority.ts";
import { createLinkServer } from "../../machines/link-server.ts";
import { markOffline } from "../../machines/machines.ts";
import type { Fetcher } from "../../machines/output-fetcher.ts";
import { openStore, type Store } from "../../store/store.ts";
import { formatAddress } from "../settings/definitions.ts";
import { brainFiles, readIfPresent } from "../settings/files.ts";
import type { Settings } from "../settings/load.ts";
import { chooseModels } from "../settings/models.ts";
import { remoteServers, secretIn } from "../settings/tables.ts";
import { listen, localAddress, publicAddresses } from "./addresses.ts";
import { capsOf, createAgent } from "./agent.ts";
import { startPumps } from "./pumps.ts";
import { loadTls } from "./tls.ts";

export interface Brain {
  store: Store;
  authority: Authority;
  /** HOST:PORT of the gRPC port, from this computer. */
  localGrpc: string;
  stop(): Promise<void>;
}

/** Keeps a second brain, or a restore, away from this home for as long as the process lives. */
export function lockHome(home: string): void {
  const { folder, lock } = brainFiles(home);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const attempt = tryLock(lock);
  if (attempt.held) return;
  throw new Problem(
    `A brain is already running on ${home}${attempt.holderPid ? ` as process ${attempt.holderPid}` : ""}.`,
    "Stop it first, or give this one another FARHAND_HOME.",
  );
}

/** The one place where the brain's parts are put together. If it fails, the process must exit. */
export async function startBrain(settings: Settings): Promise<Brain> {
  const { home, values } = settings;
  const files = brainFiles(home);
  const models = chooseModels(values);
  const remote = remoteServers(settings.tables);
  const configured = configureSources(settings.tables.sources, secretIn);
  lockHome(home);
  const tls = loadTls(home, values);
  const url = values.database_url;
  const store = await openStore(url ? { engine: "postgres", url } : { engine: "sqlite", path: files.database }).catch(
    (error) => {
      if (error instanceof Problem) throw error;
      const remedy = url
        ? "Check FARHAND_DATABASE_URL and the server."
        : "If it is damaged, `farhand restore` puts a backup in its place.";
      throw new Problem(`Can't open ${url ? "the PostgreSQL database" : files.database}: ${messageOf(error)}.`, remedy);
    },
  );
  await store.transact(markOffline);
  const authority = await loadAuthority(store);
  const agent = typeof models === "string" ? models : createAgent(store, settings, models, remote);
  const sources = await openSources(store, configured);
  const fetchers = new Map<string, Fetcher>();

  const links = await createLinkServer({
    store,
    authority,
    fetchers,
    heartbeatMs: Math.round(values.heartbeat_seconds * 1000),
  });
  const grpc = await listen(links.socket, "grpc", values.grpc);
  const api = createApiServer(
    {
      store,
      authority,
      fetchers,
      agent,
      caps: capsOf(values),
      sources,
      policy: values["triggers.policy"],
      publicAddresses: () => publicAddresses(values, http, grpc),
    },
    { ownerToken: values.token ?? ownToken(files.token), tls: tls?.identity, acceptLink: links.accept },
  );
  const http = await listen(api.socket, "http", values.http);
  tls?.keepFresh(api.socket);
  writePrivateFile(files.url, `${tls ? "https" : "http"}://${localAddress(http)}\n`);
  const pumps = await startPumps(store, values, {
    agent: typeof agent === "string" ? undefined : agent,
    fetchers,
    remote,
    sources,
  });

  log.info("The brain is ready", { http: formatAddress(http), grpc: formatAddress(grpc), home });
  if (typeof models === "string") log.warn(models);
  else
    log.info("Models", {
      router: `${models.router.api}/${models.router.name}`,
      worker: `${models.worker.api}/${models.worker.name}`,
    });

  return {
    store,
    authority,
    localGrpc: localAddress(grpc),
    async stop() {
      await Promise.all([api.stop(), links.stop(), ...pumps.map((pump) => pump.stop())]);
      await store.close();
    },
  };
}

function ownToken(path: string): string {
  const saved = readIfPresent(path);
  if (saved) return saved;
  const token = newToken();
  writePrivateFile(path, `${token}\n`);
  return token;
}
