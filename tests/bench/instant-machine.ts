/** A real link whose jobs take no time, so that a measure shows the brain's cost alone. */
import { connect } from "node:http2";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { BRAIN_SERVER_NAME, linkService } from "../../common/grpc.ts";
import { LINK_VERSIONS } from "../../common/versions.ts";
import { startCall } from "../../daemon/link/grpc-call.ts";
import { readIdentity } from "../../daemon/link/identity.ts";
import { until } from "../support/programs.ts";

const OUTPUT = { size: 3n, head: Buffer.from("ok\n") };

/** It doesn't describe itself, so its tasks get no folders of their own. The link ends with the brain. */
export async function addInstantMachine(world, name) {
  const { home } = await world.addMachine(name, { run: false, install: world.build?.install });
  const { caPem: ca, keyPem: key, certificatePem: cert } = readIdentity(join(home, "daemon/identity.json"));
  const address = { host: "127.0.0.1", port: world.ports.grpc, servername: BRAIN_SERVER_NAME };
  const socket = connectTls({ ...address, ca, key, cert, ALPNProtocols: ["h2"] }).setNoDelay();
  const session = connect(`https://${BRAIN_SERVER_NAME}`, { createConnection: () => socket }).on("error", () => {});
  const send = (kind, value) => call.send({ frame: { case: kind, value } });

  async function message({ frame }) {
    if (frame.case === "heartbeat") await send("heartbeat", {});
    if (frame.case !== "offer") return;
    const { id } = frame.value.ticket;
    await send("report", { id, state: JobState.ACCEPTED });
    await send("report", { id, state: JobState.RUNNING });
    await send("report", { id, state: JobState.EXITED, exitCode: 0, output: OUTPUT });
  }
  const call = startCall(session, linkService.attach, { message, end: () => session.destroy() });
  await send("hello", { versions: LINK_VERSIONS, journalId: "journal" });
  await until(() => world.isOnline(name));
}
