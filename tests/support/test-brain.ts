/** A real gRPC server with mutual TLS that says whatever a test tells it to, and the built daemon to point at it. */
import "reflect-metadata";
import { createHash, KeyObject, randomBytes, webcrypto } from "node:crypto";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import * as x509 from "@peculiar/x509";
import { onTestFinished } from "vitest";
import { JobState, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { BRAIN_SERVER_NAME, linkService } from "../../common/grpc.ts";
import { encodeInvite } from "../../common/invite.ts";
import { LINK_VERSIONS } from "../../common/versions.ts";
import { makeComputer, until } from "./programs.ts";

const ECDSA = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

async function makeAuthority() {
  const newKeys = () => webcrypto.subtle.generateKey(ECDSA, true, ["sign", "verify"]);
  const [keys, serverKeys] = [await newKeys(), await newKeys()];
  const issue = async (subject, publicKey, extensions = []) => {
    const fields = { subject, issuer: "CN=Test CA", publicKey, extensions, notBefore: new Date(Date.now() - 60_000) };
    return x509.X509CertificateGenerator.create({ ...fields, signingKey: keys.privateKey, signingAlgorithm: ECDSA });
  };
  const ca = await issue("CN=Test CA", keys.publicKey, [new x509.BasicConstraintsExtension(true, 0, true)]);
  const name = new x509.SubjectAlternativeNameExtension([{ type: "dns", value: BRAIN_SERVER_NAME }]);
  const pair = {
    cert_chain: Buffer.from(`${await issue("CN=brain", serverKeys.publicKey, [name])}\n${ca}`),
    private_key: Buffer.from(KeyObject.from(serverKeys.privateKey).export({ type: "pkcs8", format: "pem" })),
  };
  const credentials = ServerCredentials.createSsl(Buffer.from(ca.toString()), [pair], false);
  // Pairing has no certificate to show, so one is asked for but not demanded.
  const constructorOptions = credentials._getConstructorOptions();
  credentials._getConstructorOptions = () => ({ ...constructorOptions, requestCert: true, rejectUnauthorized: false });
  return { issue, credentials, fingerprint: createHash("sha256").update(Buffer.from(ca.rawData)).digest() };
}

export async function startTestBrain() {
  const { issue, credentials, fingerprint } = await makeAuthority();
  const secrets = new Set();
  const frames = [];
  const framesOf = (kind) => frames.filter((frame) => frame.case === kind).map((frame) => frame.value);
  let link;
  let serial = 0;

  const brain = {
    address: "",
    fingerprint,
    framesOf,
    /** The serial number of the certificate shown on each link. */
    links: [],
    renewals: 0,
    passkeys: [],
    answerHello: () => brain.welcome(),
    onFrame: (_frame) => {},
    welcome: (fields = {}) => brain.send("welcome", { versions: LINK_VERSIONS, heartbeatMs: 10_000, ...fields }),
    send: (kind, value) => link.write({ frame: { case: kind, value } }),
    sendBytes: (bytes) => link.write(Buffer.from(bytes)),
    hangUp: () => link.end(),
    invite(fields = {}) {
      const secret = randomBytes(16);
      secrets.add(secret.toString("hex"));
      return encodeInvite({ addresses: [brain.address], caFingerprint: fingerprint, secret, ...fields });
    },
    offer(kind, value, { id = `job-${++serial}`, ...fields } = {}) {
      const ticket = { id, createdAt: BigInt(Date.now()) };
      brain.send("offer", { ticket, scope: "task", trust: Trust.OWNER, operation: { case: kind, value }, ...fields });
      return id;
    },
    start: (line, fields = {}) => brain.offer("command", { line, ...fields }),
    cancel: (id) => brain.send("cancel", { ticket: { id } }),
    /** The job's latest report, with its state by name and its excerpt as text. */
    report(id) {
      const report = framesOf("report").findLast((found) => found.id === id);
      const bytes = report && Buffer.concat([report.output.head, report.output.tail]);
      return report && { ...report, state: JobState[report.state], bytes, text: bytes.toString() };
    },
    async ended(id) {
      await until(() => JobState[brain.report(id)?.state] >= JobState.EXITED);
      return brain.report(id);
    },
    run: (line, fields) => brain.ended(brain.start(line, fields)),
    fetch(jobId, fields) {
      const fetchId = ++serial;
      brain.send("fetchOutput", { fetchId, jobId, length: 256 * 1024, ...fields });
      return until(() => framesOf("outputChunk").find((chunk) => chunk.fetchId === fetchId));
    },
  };

  const server = new Server();
  const responseSerialize = (frame) => (Buffer.isBuffer(frame) ? frame : linkService.attach.responseSerialize(frame));
  server.addService(
    { ...linkService, attach: { ...linkService.attach, responseSerialize } },
    {
      async pair({ request }, answer) {
        if (!secrets.delete(Buffer.from(request.secret).toString("hex"))) {
          return answer({ code: status.PERMISSION_DENIED, details: "the invite was already used." });
        }
        const certificate = await issue(`CN=${request.name}`, new x509.PublicKey(request.publicKey));
        return answer(null, { certificatePem: certificate.toString() });
      },
      async renew({ request }, answer) {
        const { subject, publicKey } = new x509.X509Certificate(request.certificatePem);
        brain.renewals++;
        answer(null, { answer: { case: "certificatePem", value: (await issue(subject, publicKey)).toString() } });
      },
      listPasskeys: (_call, answer) => answer(null, { passkeys: brain.passkeys }),
      attach(stream) {
        link = stream;
        const certificate = stream.getAuthContext().sslPeerCertificate;
        stream.on("data", ({ frame }) => {
          frames.push(frame);
          brain.onFrame(frame);
          if (frame.case !== "hello") return;
          brain.links.push(certificate.serialNumber);
          brain.answerHello();
        });
      },
    },
  );
  const port = await new Promise((resolve) => server.bindAsync("127.0.0.1:0", credentials, (_, port) => resolve(port)));
  brain.address = `127.0.0.1:${port}`;
  onTestFinished(() => server.forceShutdown());
  return brain;
}

/** A computer for one test, whose commands are `farhand-daemon`'s. */
export function makeMachine(environment = {}, options = {}) {
  const computer = makeComputer(environment, options);
  onTestFinished(computer.close);
  const start = (...args) => computer.start("farhand-daemon", args);
  return { ...computer, start, cli: (...args) => start(...args).finished };
}

/** Starts the machine's daemon and waits for its Hello. */
export async function startDaemon(brain, machine) {
  const links = brain.links.length;
  const daemon = machine.start("run");
  await until(() => brain.links.length > links);
  return daemon;
}

/** A brain with one paired machine, linked. `prepare` runs before the daemon starts. */
export async function startLinked({ environment = {}, computer = {}, prepare = (_brain, _machine) => {} } = {}) {
  const brain = await startTestBrain();
  const machine = makeMachine(environment, computer);
  const paired = await machine.cli("pair", brain.invite(), "--name", "laptop", "--workspace", machine.workspace);
  if (paired.code !== 0) throw new Error(paired.stderr);
  prepare(brain, machine);
  return { brain, machine, daemon: await startDaemon(brain, machine) };
}
