import { connect, type NodeClient } from "../../../clients/typescript/node-transport.ts";
import { localZone } from "../../../common/zoned-time.ts";
import { findEndpoint } from "../../settings/endpoint.ts";

/** A client for the brain given by this computer's settings or its last login. */
export const findBrain = (): NodeClient => connect(findEndpoint());

/** Like `findBrain`, but also sends this computer's time zone. Commands used in scripts skip that slow lookup. */
export const findBrainAsOwner = (): NodeClient => connect({ ...findEndpoint(), timeZone: localZone() });

export const LOST = "Lost the brain. Waiting for it to come back.";
