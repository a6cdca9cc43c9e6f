import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { BRAIN_SERVER_NAME } from "../../common/grpc.ts";
import { Problem } from "../../common/problem.ts";
import { describeFailures } from "./client.ts";
import { dial } from "./dial.ts";
import { explainFailure } from "./hops.ts";
import type { Identity } from "./identity.ts";
import { race } from "./race.ts";

const IDLE_MS = 30_000;

export type Source = Pick<Identity, "addresses" | "caPem" | "anyCertificate">;

/**
 * Downloads a file from the authenticated brain, by any route that the link can use. It is ordinary HTTP outside the
 * link's protocol, so it also works for a daemon that is too old to link.
 */
export async function download(source: Source, path: string, maxBytes: number): Promise<Buffer> {
  const options = { ca: source.caPem, anyCertificate: source.anyCertificate, ALPNProtocols: [] };
  const reached = await race(source.addresses, (address, signal) => dial(address, options, signal));
  if (Array.isArray(reached)) throw new Problem(describeFailures("reach the brain at", reached));
  let isSilent = false;
  const silence = setTimeout(() => {
    isSilent = true;
    reached.close();
  }, IDLE_MS);
  try {
    const request = get({ host: BRAIN_SERVER_NAME, path, createConnection: () => reached.value });
    // Once there is a response, its stream reports the same error.
    request.on("error", () => {});
    const [response]: IncomingMessage[] = await once(request, "response");
    if (response?.statusCode !== 200) throw new Error("it doesn't serve a daemon, so it must be upgraded first");
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of response) {
      silence.refresh();
      size += chunk.length;
      if (size > maxBytes) throw new Error(`it sent more than ${maxBytes} bytes`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    const cause = isSilent ? `nothing came for ${IDLE_MS / 1000} s` : explainFailure(error);
    throw new Problem(`Can't download the daemon from ${reached.address}: ${cause}.`);
  } finally {
    clearTimeout(silence);
    reached.close();
  }
}
