/** Idle machines by the thousand. Each is a real link with a certificate of its own, and the rest of a daemon is left out. */
import { generateKeyPairSync } from "node:crypto";
import { connect } from "node:http2";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect as connectTls, createSecureContext } from "node:tls";
import { DatabaseSync } from "@photostructure/sqlite";
import pg from "pg";
import { authorityFrom } from "../../brain/machines/authority.ts";
import { BRAIN_SERVER_NAME, linkService } from "../../common/grpc.ts";
import { startHeartbeat } from "../../common/heartbeat.ts";
import { LINK_VERSIONS } from "../../common/versions.ts";
import { startCall } from "../../daemon/link/grpc-call.ts";
import { HOP_TIMEOUT_MS } from "../../daemon/link/hops.ts";
import { backoffMs } from "../../daemon/link/stay-linked.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { builds } from "./builds.ts";
import { inWorld } from "./direct.ts";
import { memoryMiB, processorMs, timed } from "./figures.ts";

/** FARHAND_MACHINES gives a smaller fleet, for a quick look. */
const MACHINES = Number(process.env.FARHAND_MACHINES ?? 10_000);
/** The one process that plays them all would miss its own heartbeats with more handshakes than this. */
const DIALLING_AT_ONCE = 300;
const IDLE_MS = 30_000;

/** Runs one statement on the brain's database. The store would refuse another build's schema. */
async function query(location, statement) {
  if (location.engine === "sqlite") {
    const db = new DatabaseSync(location.path, { timeout: 10_000 });
    const rows = db.prepare(statement).all();
    db.close();
    return rows;
  }
  const client = new pg.Client(location.url);
  await client.connect();
  return (await client.query(statement).finally(() => client.end())).rows;
}

async function pairAll(location) {
  const [{ key_pem: keyPem, certificate_pem: ca }] = await query(location, "select * from authority");
  const authority = authorityFrom({ keyPem, certificatePem: ca });
  const ids = Array.from({ length: MACHINES }, (_, index) => `machine_${index}`);
  const rows = ids.map((id) => `('${id}', '${id}', 0, 0)`);
  await query(location, `insert into machines (id, name, paired_at, presence_at) values ${rows}`);
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const key = privateKey.export({ type: "pkcs8", format: "pem" });
  const spki = publicKey.export({ type: "spki", format: "der" });
  const contexts = [];
  for (const id of ids)
    contexts.push(createSecureContext({ ca, key, cert: await authority.certifyMachine(id, spki, Date.now()) }));
  return contexts;
}

/** Resolves when the link ends, to whether it was ever up. */
function link(address, secureContext, fleet) {
  const socket = connectTls({ ...address, secureContext, servername: BRAIN_SERVER_NAME, ALPNProtocols: ["h2"] });
  const session = connect(`https://${BRAIN_SERVER_NAME}`, { createConnection: () => socket.setNoDelay() });
  let [heartbeat, deadline, call] = [];
  return new Promise((end) => {
    deadline = setTimeout(end, HOP_TIMEOUT_MS);
    function message({ frame }) {
      heartbeat?.heard();
      if (frame.case !== "welcome") return;
      clearTimeout(deadline);
      const beat = () => call.send({ frame: { case: "heartbeat", value: {} } });
      heartbeat = startHeartbeat(frame.value.heartbeatMs, { beat, silent: end });
      fleet.linked.add(session);
    }
    session.on("error", end).on("connect", () => {
      if (session.destroyed) return;
      deadline.refresh();
      call = startCall(session, linkService.attach, { message, end });
      const info = {
        platform: "linux",
        arch: "x64",
        workspaces: ["/home/owner/code"],
        sandbox: "bubblewrap",
        folderVersion: 1,
      };
      void call.send({ frame: { case: "hello", value: { versions: LINK_VERSIONS, journalId: "journal", info } } });
    });
  }).then(() => {
    clearTimeout(deadline);
    heartbeat?.stop();
    session.destroy();
    socket.destroy();
    return fleet.linked.delete(session);
  });
}

async function stayLinked(address, secureContext, fleet) {
  for (let failures = 0; !fleet.isOver; await sleep(backoffMs(failures++))) {
    if (fleet.sessions - fleet.linked.size >= DIALLING_AT_ONCE) continue;
    fleet.sessions++;
    if (await link(address, secureContext, fleet)) failures = 0;
    fleet.sessions--;
  }
}

async function measure(world, location) {
  const [fleet, address] = [
    { linked: new Set(), sessions: 0, isOver: false },
    { host: "127.0.0.1", port: world.ports.grpc },
  ];
  const allLinked = () => until(() => fleet.linked.size === MACHINES, 600_000);
  const running = (await pairAll(location)).map((secureContext) => stayLinked(address, secureContext, fleet));
  await allLinked();
  const before = processorMs(world.brain.pid);
  await sleep(IDLE_MS);
  const share = (100 * (processorMs(world.brain.pid) - before)) / IDLE_MS;
  const used = `${memoryMiB(world.brain.pid).toFixed(0)} MiB and ${share.toFixed(1)}% of a core`;
  console.log(`${world.build.name}, ${location.engine}: ${fleet.linked.size} idle machines in ${used}`);
  const ms = await timed(async () => {
    await world.killBrain();
    await until(() => fleet.linked.size === 0);
    await world.startBrain({ FARHAND_GRPC: `${address.host}:${address.port}` });
    await allLinked();
  });
  const peak = memoryMiB(world.brain.pid, "VmHWM").toFixed(0);
  console.log(`  all back ${(ms / 1000).toFixed(0)} s after kill -9, with a peak of ${peak} MiB`);
  fleet.isOver = true;
  await world.killBrain();
  await Promise.all(running);
}

const ENGINES = {
  sqlite: (build) =>
    inWorld({ build }, (world) =>
      measure(world, { engine: "sqlite", path: join(world.server.home, "brain/brain.db") }),
    ),
  async postgres(build) {
    const postgres = await startPostgres();
    const url = await postgres.createDatabase();
    const options = { build, env: { FARHAND_DATABASE_URL: url } };
    await inWorld(options, (world) => measure(world, { engine: "postgres", url })).finally(postgres.stop);
  },
};

export async function fleet() {
  for (const measureOn of Object.values(ENGINES)) for (const build of builds()) await measureOn(build);
}
