import { mkdirSync } from "node:fs";
import { readIfPresent } from "../../clients/typescript/find-brain.ts";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { localZone } from "../../common/zoned-time.ts";
import { signOutIfTokenChanged } from "../api/auth/browsers.ts";
import { newToken } from "../api/auth/tokens.ts";
import { createApiServer } from "../api/server.ts";
import { tellOfPlainEnds } from "../calls/awaited-jobs.ts";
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
import { brainFiles } from "../settings/files.ts";
import { placeOf, type Settings } from "../settings/load.ts";
import { remoteAgents, remoteServers, searchEngine, secretIn } from "../settings/tables.ts";
import { startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import { retryInboxes } from "../triggers/inbox.ts";
import { forgetOtherTroubles } from "../triggers/source-health.ts";
import { startReconciling } from "../upkeep/reconcile.ts";
import { listen, localAddress, publicAddresses } from "./addresses.ts";
import { capsOf, tunablesOf } from "./agent.ts";
import { openDatabase } from "./database.ts";
import { openLiveAgent } from "./live-agent.ts";
import { modelControl, yieldToNewSettings } from "./model-control.ts";
import { startPumps } from "./pumps.ts";
import { openPush } from "./push.ts";
import { joinAsReplica, type Running } from "./replica.ts";
import { loadTls } from "./tls.ts";

interface Brain {
  /** Each address is HOST:PORT. `localGrpc` is how this computer reaches the gRPC port. */
  listening: { http: string; grpc: string; localGrpc: string };
  stop(): Promise<void>;
}

/** The one place where the brain's parts are put together. If it fails, the process must exit. */
export async function startBrain(settings: Settings): Promise<Brain> {
  const { home, values } = settings;
  const files = brainFiles(home);
  const remote = remoteServers(settings.tables);
  const agents = remoteAgents(settings.tables);
  const search = searchEngine(settings.tables);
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
    await yieldToNewSettings(tx, settings);
  });
  const access = {
    ownerToken: values.token ?? (await ownToken(store, files.token, Boolean(values.database_url))),
    publicUrl: values.public_url,
    previewUrl: values.preview_url,
  };
  await store.transact((tx) => signOutIfTokenChanged(tx, access));
  const push = openPush(store, values);
  const authority = await loadAuthority(store);
  const live = await openLiveAgent(store, settings, remote);
  const sources = await openSources(store, configured);
  const fetchers = new Map<string, Fetcher>();
  const replica = await joinAsReplica(store, values, typeof live.current() !== "string", () =>
    startPumps(store, values, { sendPushes: push.sendDue, remote, agents, search, sources, roleOf: live.roleOf }),
  );
  const pumps: Running[] = [replica, startReconciling(store, replica, fetchers)];
  let stepping: Promise<Running> | undefined;
  /** Steps begin once there is a model, which may be chosen at any replica. */
  async function followModels() {
    if (typeof (await live.refresh()).agent === "string") return;
    stepping ??= store
      .transact((tx) => retryAll(tx).then(() => retryInboxes(tx)))
      .then(() => replica.startSteps(live.roleOf))
      .catch((error) => {
        stepping = undefined;
        throw error;
      });
    await stepping;
  }
  await followModels();
  const following = startPump(store, {
    name: "follow the models",
    hint: "models",
    everyMs: 10_000,
    work: followModels,
  });
  pumps.push({ stop: () => following.stop().then(async () => (await stepping)?.stop()) });
  let isServing = false;

  const links = await createLinkServer({
    term: replica.term,
    store,
    authority,
    fetchers,
    tellWorker: tellOfPlainEnds,
    heartbeatMs: Math.round(values.heartbeat_seconds * 1000),
  });
  const grpc = await listen(links.socket, "grpc", values.grpc);
  const api = createApiServer(
    {
      store,
      authority,
      fetchers,
      get agent() {
        return live.current();
      },
      models: modelControl(store, settings, live, followModels),
      access,
      push: push.services,
      isReady: () => isServing && replica.term() !== undefined,
      caps: capsOf(values),
      sources,
      remoteServers: remote,
      a2a: settings.tables.sources.a2a,
      publicAddresses: () => publicAddresses(values, http, grpc),
    },
    { tls: tls?.identity, acceptLink: links.accept },
  );
  const http = await listen(api.socket, "http", values.http);
  tls?.keepFresh(api.socket);
  writePrivateFile(files.url, `${tls ? "https" : "http"}://${localAddress(http)}\n`);
  isServing = true;

  log.info("The brain is ready", { http: formatAddress(http), grpc: formatAddress(grpc), home });
  const agent = live.current();
  if (typeof agent === "string") log.warn(agent);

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
