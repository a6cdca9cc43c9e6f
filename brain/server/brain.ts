import { mkdirSync } from "node:fs";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { localZone } from "../../common/zoned-time.ts";
import { newToken } from "../api/auth/tokens.ts";
import type { Agent } from "../api/http/route.ts";
import { createApiServer } from "../api/server.ts";
import { startCollector } from "../calls/results/collector.ts";
import { configureSources } from "../connectors/configure.ts";
import { openSources } from "../connectors/sources.ts";
import { loadAuthority } from "../machines/authority.ts";
import { createLinkServer } from "../machines/link-server.ts";
import type { Fetcher } from "../machines/output-fetcher.ts";
import { setBases } from "../memory/tuning.ts";
import { changeTimeZone } from "../models/zone-change.ts";
import { sharedToken } from "../replicas/shared-token.ts";
import { retryAll } from "../sessions/sessions.ts";
import { formatAddress } from "../settings/definitions.ts";
import { brainFiles, readIfPresent } from "../settings/files.ts";
import { placeOf, type Settings } from "../settings/load.ts";
import { modelsOf, saveModel } from "../settings/saved-model.ts";
import { remoteServers, secretIn } from "../settings/tables.ts";
import { Rejection } from "../store/rejection.ts";
import type { Store } from "../store/store.ts";
import { retryInbox } from "../triggers/inbox.ts";
import { forgetOtherTroubles } from "../triggers/source-health.ts";
import { listen, localAddress, publicAddresses } from "./addresses.ts";
import { capsOf, createAgent, tunablesOf } from "./agent.ts";
import { openDatabase } from "./database.ts";
import { startPumps } from "./pumps.ts";
import { joinAsReplica, type Running } from "./replica.ts";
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
  mkdirSync(files.folder, { recursive: true, mode: 0o700 });
  const tls = loadTls(home, values);
  const store = await openDatabase(settings);
  await store.transact(async (tx) => {
    await setBases(tx, tunablesOf(settings));
    const setting = values.time_zone ? { zone: values.time_zone, place: placeOf(settings, "time_zone") } : undefined;
    await changeTimeZone(tx, { setting, host: localZone() });
    await forgetOtherTroubles(
      tx,
      configured.map(({ name }) => name),
    );
  });
  const authority = await loadAuthority(store);
  let agent = typeof models === "string" ? models : createAgent(store, settings, models, remote);
  const sources = await openSources(store, configured);
  const fetchers = new Map<string, Fetcher>();
  const replica = await joinAsReplica(store, values, typeof agent !== "string", () =>
    startPumps(store, values, { remote, sources }),
  );
  const pumps: Running[] = [replica, startCollector(store, fetchers)];
  const startStepping = async ({ roleOf }: Agent) => {
    await store.transact((tx) => retryAll(tx).then(() => retryInbox(tx)));
    pumps.push(await replica.startSteps(roleOf));
  };
  if (typeof agent !== "string") await startStepping(agent);
  let isServing = false;

  const links = await createLinkServer({
    term: replica.term,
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
        if (values.database_url)
          throw new Rejection("conflict", "On PostgreSQL, set the model in the settings of every replica.");
        await saveModel(settings, choice, signal);
        const chosen = modelsOf(settings);
        if (typeof agent !== "string" || typeof chosen === "string") return;
        agent = createAgent(store, settings, chosen, remote);
        await startStepping(agent);
      },
      access: {
        ownerToken: values.token ?? (await ownToken(store, files.token, Boolean(values.database_url))),
        publicUrl: values.public_url,
      },
      isReady: () => isServing && replica.term() !== undefined,
      caps: capsOf(values),
      sources,
      publicAddresses: () => publicAddresses(values, http, grpc),
    },
    { tls: tls?.identity, acceptLink: links.accept },
  );
  const http = await listen(api.socket, "http", values.http);
  tls?.keepFresh(api.socket);
  writePrivateFile(files.url, `${tls ? "https" : "http"}://${localAddress(http)}\n`);
  isServing = true;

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
      isServing = false;
      await Promise.all([api.stop(), links.stop(), ...pumps.map((pump) => pump.stop())]);
      await store.close();
    },
  };
}

async function ownToken(store: Store, path: string, isReplica: boolean): Promise<string> {
  const saved = readIfPresent(path);
  const own = saved ?? newToken();
  const token = isReplica ? await store.transact((tx) => sharedToken(tx, own)) : own;
  if (token !== saved) writePrivateFile(path, `${token}\n`);
  return token;
}
