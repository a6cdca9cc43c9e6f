import { type Client, connect } from "../../../clients/typescript/client.ts";
import { findEndpoint } from "../../settings/endpoint.ts";

/** A client for the brain that this computer's settings, or its last login, name. */
export const findBrain = (): Client => connect(findEndpoint());
