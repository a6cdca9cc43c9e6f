import { constants } from "node:crypto";
import type { Http2SecureServer } from "node:http2";
import { createServer, type Server as NetServer } from "node:net";
import type { Duplex } from "node:stream";
import { type handleUnaryCall, Server, ServerCredentials, status } from "@grpc/grpc-js";
import type { PairRequest, ProbeRequest, RenewRequest } from "../../common/gen/farhand/v1/link_pb.ts";
import { linkService } from "../../common/grpc.ts";
import { MAX_FRAME_BYTES } from "../../common/limits.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { createPackageServer } from "./daemon-package.ts";
import { type LinkCall, type LinkContext, serveLink } from "./link.ts";
import { pair, probe, renew, unpair } from "./pairing.ts";
import { offerPasskeys } from "./passkeys.ts";

const MAX_CONNECTIONS = 20_000;
const WINDOW_BYTES = 1024 * 1024;
const MAX_CALLS_PER_CONNECTION = 4;
const FIRST_BYTES_MS = 30_000;
const OUT_OF_TOUCH = "this replica is out of touch with the database";

/**
 * Asks for a client certificate but lets a caller in without a valid one, as Pair, Renew and Probe need.
 * Attach checks for it, and can then tell the daemon what is wrong.
 */
class OptionalClientCertificate extends ServerCredentials {
  constructor(identity: { ca: string; key: string; cert: string }) {
    // No daemon resumes a TLS session, and making a ticket for one parses the machine's certificate again.
    const secureOptions = constants.SSL_OP_NO_TICKET;
    super({ requestCert: true, rejectUnauthorized: false }, { ...identity, minVersion: "TLSv1.3", secureOptions });
  }

  _equals(other: ServerCredentials): boolean {
    return this === other;
  }
}

/** Adjusts the HTTP/2 servers inside grpc-js, which has no settings for these things. */
function adjustHttp2(server: Server): void {
  const packages = createPackageServer();
  const inner: Map<Http2SecureServer, unknown> | undefined = Reflect.get(server, "http2Servers");
  for (const http2 of inner?.keys() ?? []) {
    // A client that doesn't ask for HTTP/2 has come for the daemon's package.
    http2.on("unknownProtocol", (socket) => packages.emit("connection", socket));
    // With HTTP/2's default window of 64 KiB, a machine that sends output would keep waiting for the brain.
    http2.updateSettings({ initialWindowSize: WINDOW_BYTES, maxFrameSize: WINDOW_BYTES });
    http2.on("session", (session) => session.setLocalWindowSize(WINDOW_BYTES));
  }
}

/** Leaves the first bytes unread. A connection that ends or stays silent instead is closed. */
function whenReadable(connection: Duplex, then: () => void): void {
  const close = () => connection.destroy();
  const deadline = setTimeout(close, FIRST_BYTES_MS);
  const stopWaiting = () => clearTimeout(deadline);
  connection.on("error", close).on("close", stopWaiting);
  connection.once("readable", () => {
    stopWaiting();
    if (connection.readableLength === 0) return void close();
    connection.off("error", close).off("close", stopWaiting);
    then();
  });
}

export interface LinkServer {
  /** Not yet listening. */
  socket: NetServer;
  /** Serves a connection that came some other way, as through the HTTP port's tunnel. */
  accept(connection: Duplex): void;
  stop(): Promise<void>;
}

export async function createLinkServer(context: LinkContext): Promise<LinkServer> {
  const { store, authority, heartbeatMs } = context;
  let isStopping = false;
  // Links don't listen to shared signals themselves, because adding a listener walks all the others.
  const links = new Map<AbortController, Promise<void>>();
  const dropAll = (why: string) => {
    for (const link of links.keys()) link.abort(new Error(why));
  };
  const onTermEnd = () => dropAll(OUT_OF_TOUCH);

  function unary<Request, Response>(
    answer: (tx: Tx, request: Request, verifiedCertificate: Buffer | undefined) => Promise<Response>,
  ): handleUnaryCall<Request, Response> {
    return (call, reply) => {
      store
        .transact((tx) => answer(tx, call.request, call.getAuthContext().sslPeerCertificate?.raw))
        .then(
          (response) => reply(null, response),
          (error) => {
            if (error instanceof Rejection) return reply({ code: status.FAILED_PRECONDITION, details: error.message });
            log.error("Can't answer a daemon", { cause: messageOf(error) });
            reply({ code: status.INTERNAL, details: "the brain failed. Its log has the cause." });
          },
        );
    };
  }

  const server = new Server({
    "grpc.max_receive_message_length": MAX_FRAME_BYTES,
    "grpc.enable_channelz": 0,
    "grpc.max_concurrent_streams": MAX_CALLS_PER_CONNECTION,
    // These two only close the sockets of links that have ended. Heartbeats decide whether a link is alive.
    "grpc.max_connection_idle_ms": heartbeatMs * 3,
    "grpc.keepalive_time_ms": heartbeatMs * 6,
  });
  server.addService(linkService, {
    pair: unary(async (tx, request: PairRequest) => ({ certificatePem: await pair(tx, authority, request) })),
    renew: unary((tx, request: RenewRequest) => renew(tx, authority, request.certificatePem)),
    probe: unary((tx, request: ProbeRequest) => probe(tx, authority, request)),
    unpair: unary((tx, _request, certificate) => unpair(tx, authority, certificate).then(() => ({}))),
    listPasskeys: unary((tx, _request, certificate) => offerPasskeys(tx, authority, certificate)),
    attach(call: LinkCall) {
      const [link, term] = [new AbortController(), context.term()];
      if (term && !term.ended.aborted) term.ended.addEventListener("abort", onTermEnd);
      else link.abort(new Error(OUT_OF_TOUCH));
      const served = serveLink(context, call, link)
        .catch((error) => log.error("Can't record that a machine is offline", { cause: messageOf(error) }))
        .finally(() => links.delete(link));
      links.set(link, served);
    },
  });

  // The port is a plain server of our own so that a failure to listen says why.
  const identity = { ca: authority.certificate.toString(), ...(await authority.serverIdentity()) };
  const injector = server.createConnectionInjector(new OptionalClientCertificate(identity));
  adjustHttp2(server);
  const connections = new Set<Duplex>();
  function accept(connection: Duplex): void {
    if (connections.size >= MAX_CONNECTIONS || isStopping) {
      connection.destroy();
      return;
    }
    connections.add(connection.on("close", () => connections.delete(connection)));
    // Node's TLS sizes its buffer by the bytes that are waiting. If there are none, it keeps 64 KiB for the connection's life.
    whenReadable(connection, () => injector.injectConnection(connection));
  }
  const socket = createServer({ noDelay: true }, accept);

  return {
    socket,
    accept,
    async stop() {
      socket.close();
      isStopping = true;
      dropAll("the brain is stopping");
      await Promise.all(links.values());
      server.forceShutdown();
      for (const connection of connections) connection.destroy();
    },
  };
}
