import { type ClientHttp2Session, connect } from "node:http2";
import { BRAIN_SERVER_NAME } from "../../common/grpc.ts";
import { Problem } from "../../common/problem.ts";
import { dial } from "./dial.ts";
import { type Method, startCall } from "./grpc-call.ts";
import { type Failure, race } from "./race.ts";

const CALL_TIMEOUT_MS = 15_000;

interface Credentials {
  caPem: string;
  keyPem?: string;
  certificatePem?: string;
  anyCertificate?: boolean | undefined;
}

/** A connection to a server that has proved to be this machine's brain. */
export interface Connection {
  address: string;
  session: ClientHttp2Session;
  close(): void;
}

/** Opens a new connection through whichever address works first. It trusts only the brain's CA. */
export async function connectToBrain(
  addresses: string[],
  { caPem: ca, keyPem: key, certificatePem: cert, anyCertificate }: Credentials,
  options?: Parameters<typeof race>[2],
): Promise<Connection | Failure[]> {
  const reached = await race(
    addresses,
    (address, signal) => dial(address, { ca, key, cert, anyCertificate }, signal),
    options,
  );
  if (Array.isArray(reached)) return reached;
  const session = connect(`https://${BRAIN_SERVER_NAME}`, { createConnection: () => reached.value });
  // Each call reports a lost connection itself.
  session.on("error", () => {});
  return {
    address: reached.address,
    session,
    close() {
      session.destroy();
      reached.close();
    },
  };
}

export const describeFailures = (verb: string, failures: Failure[]) =>
  failures.map(({ address, cause }) => `Can't ${verb} ${address}: ${cause}.`).join("\n");

/** One call, on a connection of its own. */
export async function callBrain<Request, Response>(
  addresses: string[],
  credentials: Credentials,
  method: Method<Request, Response>,
  request: NoInfer<Request>,
): Promise<{ address: string; response: Response }> {
  const connection = await connectToBrain(addresses, credentials);
  if (Array.isArray(connection)) throw new Problem(describeFailures("reach the brain at", connection));
  const { address, session, close } = connection;
  let timer: NodeJS.Timeout | undefined;
  return new Promise<{ address: string; response: Response }>((resolve, reject) => {
    timer = setTimeout(reject, CALL_TIMEOUT_MS, new Error(`there was no answer within ${CALL_TIMEOUT_MS / 1000} s`));
    const call = startCall(session, method, {
      message: (response) => resolve({ address, response }),
      end: (error) => reject(error ?? new Error("it sent no answer")),
    });
    void call.send(request).then(call.finish);
  }).finally(() => {
    clearTimeout(timer);
    close();
  });
}
