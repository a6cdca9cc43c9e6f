import { Client, credentials, type MethodDefinition } from "@grpc/grpc-js";
import { BRAIN_SERVER_NAME, CHANNEL_OPTIONS } from "../../common/grpc.ts";

const CALL_TIMEOUT_MS = 15_000;

interface Credentials {
  caPem: string;
  keyPem?: string;
  certificatePem?: string;
}

/** A client for one attempt, sharing no connection and no backoff with any other. It trusts the brain's CA alone. */
export function openClient(address: string, { caPem, keyPem, certificatePem }: Credentials): Client {
  const bytes = (pem: string | undefined) => (pem ? Buffer.from(pem) : null);
  return new Client(`dns:${address}`, credentials.createSsl(bytes(caPem), bytes(keyPem), bytes(certificatePem)), {
    ...CHANNEL_OPTIONS,
    "grpc.ssl_target_name_override": BRAIN_SERVER_NAME,
    "grpc.default_authority": BRAIN_SERVER_NAME,
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.service_config_disable_resolution": 1,
  });
}

/** One call that needs no certificate of ours. */
export function callBrain<Request, Response>(
  brain: { address: string; caPem: string },
  method: Pick<MethodDefinition<Request, unknown>, "path" | "requestSerialize"> & {
    responseDeserialize(bytes: Buffer): Response;
  },
  request: NoInfer<Request>,
): Promise<Response> {
  const client = openClient(brain.address, { caPem: brain.caPem });
  const { path, requestSerialize, responseDeserialize } = method;
  const options = { deadline: Date.now() + CALL_TIMEOUT_MS };
  return new Promise<Response>((resolve, reject) => {
    client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, options, (error, response) => {
      if (response) resolve(response);
      else reject(error);
    });
  }).finally(() => client.close());
}

/** The text of a failed call, without the status code that grpc-js puts before it. */
export function detailsOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return "details" in error && typeof error.details === "string" && error.details ? error.details : error.message;
}
