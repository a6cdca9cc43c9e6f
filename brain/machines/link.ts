import { once } from "node:events";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ServerDuplexStream } from "@grpc/grpc-js";
import {
  type BrainFrameSchema,
  type DaemonFrame,
  type Hello,
  Refusal_Cause,
} from "../../common/gen/farhand/v1/link_pb.ts";
import { startHeartbeat } from "../../common/heartbeat.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { LINK_VERSIONS, versionMismatch } from "../../common/versions.ts";
import { newId } from "../store/ids.ts";
import { type Pump, startPump } from "../store/pump.ts";
import { Rejection } from "../store/rejection.ts";
import type { Store } from "../store/store.ts";
import { mirrorApprovals, takeAnswers } from "./approvals.ts";
import { type Authority, machineIdOf, needsRenewal } from "./authority.ts";
import { attach, type Frame, type LinkRef, takeFrames } from "./dispatch.ts";
import { getMachine, markOffline, recordInfo } from "./machines.ts";
import { createFetcher, type Fetcher } from "./output-fetcher.ts";
import { type Refusal, refusalFor } from "./pairing.ts";
import { createPortAsker } from "./port-requests.ts";
import { recordProjects } from "./projects.ts";
import { ALONE, serveFetches } from "./relayed-fetches.ts";
import { type Listener, ReportQueue } from "./report-queue.ts";

export type LinkCall = ServerDuplexStream<DaemonFrame, MessageInitShape<typeof BrainFrameSchema>>;

/** One period of a replica's membership, from joining until leaving. The replica's links and steps end with it. */
export interface Term {
  id: string;
  ended: AbortSignal;
}

export interface LinkContext extends Pick<Listener, "tellWorker"> {
  /** The replica's current membership. Undefined while it is out of touch with the database. */
  term(): Term | undefined;
  store: Store;
  authority: Authority;
  heartbeatMs: number;
  /** The fetcher of each machine whose link is up, by machine id. */
  fetchers: Map<string, Fetcher>;
}

/** Thrown when the brain ends a link. `refusal` is the last frame to send. */
class LinkEnd extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message);
  }
}

/**
 * Serves one daemon's stream until it ends. Whatever goes wrong drops the link and nothing else: the daemon dials again,
 * and both sides then repeat what the other hasn't confirmed.
 */
export async function serveLink(context: LinkContext, call: LinkCall, dropped: AbortController): Promise<void> {
  const { store, fetchers } = context;
  const drop = (why: unknown) => dropped.abort(why);
  const send = (frame: Frame) => dropped.signal.aborted || call.write({ frame });
  const ports = createPortAsker((frame, written) => call.write({ frame }, written), dropped.signal);
  const fetcher = createFetcher(send, dropped.signal, ports);
  const heartbeat = startHeartbeat(context.heartbeatMs, {
    beat: () => link && !call.writableNeedDrain && send({ case: "heartbeat", value: {} }),
    silent: () => drop(new Error("the machine went silent")),
  });
  let link: LinkRef | undefined;
  let reports: ReportQueue | undefined;
  let pumps: Pump[] = [];
  const term = context.term();
  let name: string | undefined;

  async function sendAll(frames: Frame[]) {
    for (const frame of frames) send(frame);
    if (call.writableNeedDrain) await once(call, "drain", { signal: dropped.signal });
  }

  async function open(hello: Hello) {
    const opening = {
      machineId: await admit(context, call, hello),
      linkId: `${term?.id} ${newId("link")}`,
      journalId: hello.journalId,
    };
    name = (await getMachine(store.db, opening.machineId)).name;
    // Nothing is awaited after this commit, or an older link's fetcher could replace a newer one's.
    const unknownJobIds = await store.transactOn(opening.machineId, (tx) => attach(tx, opening, hello));
    link = opening;
    reports = new ReportQueue(store, link, { recorded: sendAll, failed: drop, tellWorker: context.tellWorker });
    log.info("A machine is online", { machine: name });
    send({ case: "welcome", value: { versions: LINK_VERSIONS, heartbeatMs: context.heartbeatMs, unknownJobIds } });
    fetchers.set(link.machineId, fetcher);
    startSending(link);
  }

  /**
   * Kept outside `open`, where the closure would keep the Hello and its list of jobs in memory for the life of the
   * link.
   */
  function startSending(opened: LinkRef) {
    const work = () => dispatch(store, opened).then(sendAll).catch(drop);
    pumps = [startPump(store, { name: "send jobs", hint: `machine:${opened.machineId}`, work })];
    if (term?.id !== ALONE) pumps.push(serveFetches(store, opened, fetcher));
  }

  async function receive({ frame }: DaemonFrame) {
    const current = link;
    if (!current !== (frame.case === "hello"))
      throw new Rejection("invalid", "a link has one Hello, as its first frame");
    if (frame.case === "hello") await open(frame.value);
    if (!current) return;
    // Unknown kinds of frame come from a newer daemon, and are ignored.
    if (frame.case === "report") return reports?.add(frame.value);
    // Frames take effect in the order in which they came.
    await reports?.recording;
    dropped.signal.throwIfAborted();
    const { machineId } = current;
    if (frame.case === "info") await store.transactOn(machineId, (tx) => recordInfo(tx, machineId, frame.value));
    if (frame.case === "projects")
      await store.transactOn(machineId, (tx) => recordProjects(tx, machineId, frame.value));
    if (frame.case === "approvals")
      await store.transactOn(machineId, (tx) => mirrorApprovals(tx, current, frame.value.approvals));
    if (frame.case === "outputChunk") fetcher.receive(frame.value);
  }

  call
    .on("error", drop)
    .on("cancelled", () => drop(new Error("the connection closed, or a frame could not be decoded")));
  let receiving: Promise<unknown> | undefined;
  call.on("data", (message: DaemonFrame) => {
    heartbeat.heard();
    if (link && message.frame.case === "heartbeat") return;
    // It changes no row, so it needn't wait for the reports that are being recorded.
    if (link && message.frame.case === "portReply") return ports.receive(message.frame.value);
    // One frame at a time, and none after the link has ended.
    call.pause();
    if (!dropped.signal.aborted) receiving = receive(message).then(() => call.resume(), drop);
  });
  call.on("end", async () => {
    await receiving;
    await reports?.recording;
    drop(new Error("the daemon hung up"));
  });
  if (!dropped.signal.aborted) await new Promise((resolve) => dropped.signal.addEventListener("abort", resolve));
  await receiving;

  heartbeat.stop();
  const refusal = refusalOf(dropped.signal.reason);
  if (refusal) call.write({ frame: { case: "refusal", value: refusal } });
  call.end();
  if (refusal?.cause !== Refusal_Cause.RENEW) {
    log.info(link ? "A machine's link ended" : "Refused a link", {
      machine: name,
      cause: messageOf(dropped.signal.reason),
    });
  }
  if (!link) return;
  if (fetchers.get(link.machineId) === fetcher) fetchers.delete(link.machineId);
  await Promise.all([...pumps.map((pump) => pump.stop()), reports?.recording]);
  const ended = link;
  const goOffline = () => store.transactOn(ended.machineId, (tx) => markOffline(tx, ended));
  // If the database stays down, this replica loses its membership, and the leader marks all its machines offline.
  await goOffline().catch(goOffline);
}

/** Returns the id of the machine that is calling. */
async function admit({ store }: LinkContext, call: LinkCall, hello: Hello): Promise<string> {
  const mismatch = versionMismatch(LINK_VERSIONS, hello.versions);
  if (mismatch) throw new LinkEnd({ cause: Refusal_Cause.VERSION, message: mismatch });
  // Set only for a certificate that TLS has verified against the CA, dates included.
  const certificate = call.getAuthContext().sslPeerCertificate;
  if (!certificate || needsRenewal(certificate.valid_to, store.now())) {
    throw new LinkEnd({
      cause: Refusal_Cause.RENEW,
      message: "The machine's certificate is missing, invalid or due for renewal.",
    });
  }
  const machineId = machineIdOf(`CN=${certificate.subject.CN}`);
  const refusal = await refusalFor(store.db, machineId);
  if (refusal || !machineId) throw new LinkEnd(refusal ?? {});
  return machineId;
}

function dispatch(store: Store, link: LinkRef): Promise<Frame[]> {
  return store.transactOn(link.machineId, async (tx) => {
    const machine = tx.db.selectFrom("machines").select("linkId").where("id", "=", link.machineId);
    if ((await machine.executeTakeFirstOrThrow()).linkId === link.linkId) {
      return [...(await takeFrames(tx, link)), ...(await takeAnswers(tx, link))];
    }
    const replaced = { cause: Refusal_Cause.REPLACED, message: "A newer link from the same machine took over." };
    throw new LinkEnd((await refusalFor(tx.db, link.machineId)) ?? replaced);
  });
}

function refusalOf(reason: unknown): Refusal | undefined {
  if (reason instanceof LinkEnd) return reason.refusal;
  if (!(reason instanceof Rejection)) return undefined;
  return {
    cause: Refusal_Cause.MALFORMED_FRAME,
    message: `The brain refused a frame from the daemon: ${reason.message}.`,
  };
}
