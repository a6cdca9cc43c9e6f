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
import { Rejection } from "../../store/rejection.ts";
import { openStore } from "../../store/store.ts";
import { forgetOtherTroubles } from "../../triggers/source-health.ts";
import { formatAddress } from "../settings/definitions.ts";
import { brainFiles, databaseOf, readIfPresent } from "../settings/files.ts";
import type { Settings } from "../settings/load.ts";
import { modelsOf, saveModel } from "../settings/saved-model.ts";
import { remoteServers, secretIn } from "../settings/tables.ts";
import { listen, localAddress, publicAddresses } from "./addresses.ts";
import { capsOf, createAgent, tunablesOf } from "./agent.ts";
import { lockHome } from "./home-lock.ts";
import { startPumps, startStepping } from "./pumps.ts";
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
  const models = modelsOf(settings);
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
  let agent = typeof models === "string" ? models : createAgent(store, settings, models, remote);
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
      get agent() {
        return agent;
      },
      async chooseModel(choice, signal) {
        if (typeof agent !== "string")
          throw new Rejection("conflict", "A model is configured already. Change it where the brain runs.");
        await saveModel(settings, choice, signal);
        const chosen = modelsOf(settings);
        if (typeof agent !== "string" || typeof chosen === "string") return;
        agent = createAgent(store, settings, chosen, remote);
        pumps.push(await startStepping(store, agent));
      },
      gate: { ownerToken: values.token ?? ownToken(files.token), publicUrl: values.public_url },
      caps: capsOf(values),
      sources,
      publicAddresses: () => publicAddresses(values, http, grpc),
    },
    { tls: tls?.identity, acceptLink: links.accept },
  );
  const http = await listen(api.socket, "http", values.http);
  tls?.keepFresh(api.socket);
  writePrivateFile(files.url, `${tls ? "https" : "http"}://${localAddress(http)}\n`);
  const pumps = startPumps(store, values, { fetchers, remote, sources });
  if (typeof agent !== "string") pumps.push(await startStepping(store, agent));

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
