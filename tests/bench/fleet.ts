/** Idle machines by the thousand. Each is a real link with a certificate of its own, and the rest of a daemon is left out. */
import { generateKeyPairSync } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { loadAuthority } from "../../brain/machines/authority.ts";
import { openStore } from "../../brain/store/store.ts";
import { linkService } from "../../common/grpc.ts";
import { startHeartbeat } from "../../common/heartbeat.ts";
import { LINK_VERSIONS } from "../../common/versions.ts";
import { connectToBrain } from "../../daemon/link/client.ts";
import { startCall } from "../../daemon/link/grpc-call.ts";
import { backoffMs } from "../../daemon/link/stay-linked.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { inWorld } from "./direct.ts";
import { memoryMiB, timed } from "./figures.ts";

const MACHINES = Number(process.env.MACHINES ?? 10_000);
const IDLE_MS = 30_000;
const WELCOME_TIMEOUT_MS = 10_000;

async function pairAll(location) {
  const store = await openStore({ ...location, isGuest: true });
  const authority = await loadAuthority(store);
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const shared = {
    caPem: authority.certificate.toString(),
    keyPem: privateKey.export({ type: "pkcs8", format: "pem" }),
  };
  const [spki, ids] = [publicKey.export({ type: "spki", format: "der" }), []];
  await store.transact(async ({ db }) => {
    while (ids.length < MACHINES) {
      const id = `machine_${ids.length}`;
      ids.push(id);
      await db.insertInto("machines").values({ id, name: id, pairedAt: 0, presenceAt: 0 }).execute();
    }
  });
  await store.close();
  const certify = async (id) => ({ ...shared, certificatePem: await authority.certifyMachine(id, spki, Date.now()) });
  return Promise.all(ids.map(certify));
}

function serve(connection, fleet) {
  let [heartbeat, deadline] = [];
  return new Promise((end) => {
    deadline = setTimeout(end, WELCOME_TIMEOUT_MS);
    function message({ frame }) {
      heartbeat?.heard();
      if (frame.case !== "welcome") return;
      clearTimeout(deadline);
      const beat = () => call.send({ frame: { case: "heartbeat", value: {} } });
      heartbeat = startHeartbeat(frame.value.heartbeatMs, { beat, silent: end });
      fleet.linked.add(connection);
    }
    const call = startCall(connection.session, linkService.attach, { message, end });
    const info = { platform: "linux", arch: "x64", workspaces: ["/home/owner/code"], sandbox: "bubblewrap" };
    void call.send({ frame: { case: "hello", value: { versions: LINK_VERSIONS, journalId: "journal", info } } });
  }).then(() => {
    clearTimeout(deadline);
    heartbeat?.stop();
    connection.close();
    return fleet.linked.delete(connection);
  });
}

async function stayLinked(address, credentials, fleet) {
  for (let failures = 0; !fleet.isOver; await sleep(backoffMs(failures++))) {
    const connection = await connectToBrain([address], credentials);
    if (!Array.isArray(connection) && (await serve(connection, fleet))) failures = 0;
  }
}

async function measure(world, location) {
  const [fleet, address] = [{ linked: new Set(), isOver: false }, `127.0.0.1:${world.ports.grpc}`];
  const allLinked = () => until(() => fleet.linked.size === MACHINES, 600_000);
  const running = [];
  for (const credentials of await pairAll(location)) {
    running.push(stayLinked(address, credentials, fleet));
    await until(() => running.length - fleet.linked.size < 200);
  }
  await allLinked();
  await sleep(IDLE_MS);
  console.log(`${location.engine}: ${fleet.linked.size} idle machines in ${memoryMiB(world.brain.pid).toFixed(0)} MiB`);
  const ms = await timed(async () => {
    await world.killBrain();
    await until(() => fleet.linked.size === 0);
    await world.startBrain({ FARHAND_GRPC: address });
    await allLinked();
  });
  const peak = memoryMiB(world.brain.pid, "VmHWM").toFixed(0);
  console.log(`  all back ${(ms / 1000).toFixed(0)} s after kill -9, with a peak of ${peak} MiB`);
  fleet.isOver = true;
  await world.killBrain();
  await Promise.all(running);
}

export async function fleet() {
  await inWorld({}, (world) => measure(world, { engine: "sqlite", path: join(world.server.home, "brain/brain.db") }));
  const postgres = await startPostgres();
  const url = await postgres.createDatabase();
  await inWorld({ env: { FARHAND_DATABASE_URL: url } }, (world) => measure(world, { engine: "postgres", url })).finally(
    postgres.stop,
  );
}
