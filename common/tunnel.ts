import { MAX_FRAME_BYTES } from "./limits.ts";

/** Where gRPC can't pass, the same mutual-TLS connection runs inside a WebSocket at this path of the HTTP port. */
export const TUNNEL_PATH = "/v1/link";
export const TUNNEL_OPTIONS = { maxPayload: 2 * MAX_FRAME_BYTES, perMessageDeflate: false };
