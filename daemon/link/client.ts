import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { CallCredentials, ChannelCredentials, Client, type MethodDefinition } from "@grpc/grpc-js";
import { BRAIN_SERVER_NAME, CHANNEL_OPTIONS } from "../../common/grpc.ts";
import { Problem } from "../../common/problem.ts";
import { dial } from "./dial.ts";
import { type Failure, race } from "./race.ts";

const CALL_TIMEOUT_MS = 15_000;

interface Credentials {
  caPem: string;
  keyPem?: string;
  certificatePem?: string;
}

/** A connection to a server that has proved to be this machine's brain. */
export interface Connection {
  address: string;
  client: Client;
  close(): void;
}

/** A connection of its own, by whichever address works first. It trusts the brain's CA alone. */
export async function connectToBrain(
  addresses: string[],
  { caPem: ca, keyPem: key, certificatePem: cert }: Credentials,
  options?: Parameters<typeof race>[2],
): Promise<Connection | Failure[]> {
  const reached = await race(addresses, (address, signal) => dial(address, { ca, key, cert }, signal), options);
  if (Array.isArray(reached)) return reached;
  // grpc-js can't be given a connection, but its credentials may swap the one that it makes for another.
  const stand = createServer((socket) => socket.destroy());
  const hangUp = () => {
    stand.close();
    reached.close();
  };
  await once(stand.listen(0, "127.0.0.1"), "listening").catch((error) => {
    hangUp();
    throw error;
  });
  const credentials = new AlreadyConnected(reached.value, () => stand.close());
  const client = new Client(`ipv4:127.0.0.1:${(stand.address() as AddressInfo).port}`, credentials, {
    ...CHANNEL_OPTIONS,
    "grpc.default_authority": BRAIN_SERVER_NAME,
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,
    "grpc.use_local_subchannel_pool": 1,
  });
  return {
    address: reached.address,
    client,
    close() {
      client.close();
      hangUp();
    },
  };
}

class AlreadyConnected extends ChannelCredentials {
  constructor(
    readonly socket: TLSSocket,
    readonly onTaken: () => void,
  ) {
    super();
  }

  _isSecure = () => true;
  _equals = (other: ChannelCredentials) => this === other;
  _createSecureConnector = () => ({
    connect: async (made: Socket) => {
      made.destroy();
      this.onTaken();
      if (this.socket.destroyed) throw new Error("the connection was closed");
      return { socket: this.socket, secure: true };
    },
    waitForReady: async () => {},
    getCallCredentials: CallCredentials.createEmpty,
    destroy() {},
  });
}

export const describeFailures = (verb: string, failures: Failure[]) =>
  failures.map(({ address, cause }) => `Can't ${verb} ${address}: ${cause}.`).join("\n");

/** One call, on a connection of its own. */
export async function callBrain<Request, Response>(
  addresses: string[],
  credentials: Credentials,
  method: Pick<MethodDefinition<Request, unknown>, "path" | "requestSerialize"> & {
    responseDeserialize(bytes: Buffer): Response;
  },
  request: NoInfer<Request>,
): Promise<{ address: string; response: Response }> {
  const connection = await connectToBrain(addresses, credentials);
  if (Array.isArray(connection)) throw new Problem(describeFailures("reach the brain at", connection));
  const { address, client, close } = connection;
  const { path, requestSerialize, responseDeserialize } = method;
  const options = { deadline: Date.now() + CALL_TIMEOUT_MS };
  try {
    return await new Promise((resolve, reject) => {
      client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, options, (error, response) => {
        if (response) resolve({ address, response });
        else reject(error);
      });
    });
  } finally {
    close();
  }
}
