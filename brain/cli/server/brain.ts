import { writePrivateFile } from "../../../common/atomic-write.ts";
import { log } from "../../../common/log.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { createApiServer } from "../../api/server.ts";
import { newToken } from "../../api/tokens.ts";
import { configureSources } from "../../connectors/configure.ts";
import { openSources } from "../../connectors/sources.ts";
import { loadAuthority } from "../../machines/authority.ts";
import { createLinkServer } from "../../machines/link-server.ts";
import { markOffline } from "../../machines/machines.ts";
import type { Fetcher } from "../../machines/output-fetcher.ts";
import { setBases } from "../../memory/tuning.ts";
import { openStore } from "../../store/store.ts";
import { forgetOtherTroubles } from "../../triggers/source-health.ts";
import { formatAddress } from "../settings/definitions.ts";
import { brainFiles, databaseOf, readIfPresent } from "../settings/files.ts";
import type { Settings } from "../settings/load.ts";
import { chooseModels } from "../settings/models.ts";
import { remoteServers, secretIn } from "../settings/tables.ts";
import { listen, localAddress, publicAddresses } from "./addresses.ts";
import { capsOf, createAgent, tunablesOf } from "./agent.ts";
import { lockHome } from "./home-lock.ts";
import { startPumps } from "./pumps.ts";
import { loadTls } from "./tls.ts";

interface Brain {
  /** Each as HOST:PORT. The last is how this computer reaches the gRPC port. */
  listening: { http: string; grpc: string; localGrpc: string };
  stop(): Promise<void>;
}

/** The one place where the brain's parts are put together. If it fails, the process must exit. */
export async function startBrain(settings: Settings): Promise<Brain> {
  const { home, values } = settings;
  const files = brainFiles(home);
  const models = chooseModels(values);
  const remote = remoteServers(settings.tables);
  const configured = configureSources(settings.tables.sources, secretIn);
  lockHome(home, "brain");
  const tls = loadTls(home, values);
  const url = values.database_url;
  const store = await openStore(databaseOf(settings)).catch((error) => {
    if (error instanceof Problem) throw error;
    const remedy = url
      ? "Check FARHAND_DATABASE_URL and the server."
      : "If it is damaged, `farhand restore` puts a backup in its place.";
    throw new Problem(`Can't open ${url ? "the PostgreSQL database" : files.database}: ${messageOf(error)}.`, remedy);
  });
  await store.transact(async (tx) => {
    await markOffline(tx);
    await setBases(tx, tunablesOf(settings));
    await forgetOtherTroubles(
      tx,
      configured.map(({ name }) => name),
    );
  });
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
    listening: { http: formatAddress(http), grpc: formatAddress(grpc), localGrpc: localAddress(grpc) },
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
