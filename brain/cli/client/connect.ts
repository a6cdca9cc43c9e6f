import { connect, type NodeClient } from "../../../clients/typescript/node-transport.ts";
import { localZone } from "../../../common/zoned-time.ts";
import { findEndpoint } from "../../settings/endpoint.ts";

/** A client for the brain that this computer's settings, or its last login, name. */
export const findBrain = (): NodeClient => connect(findEndpoint());

/** One that also tells the brain this computer's time zone. Looking that up would slow the commands that scripts run. */
export const findBrainAsOwner = (): NodeClient => connect({ ...findEndpoint(), timeZone: localZone() });

export const LOST = "Lost the brain. Waiting for it to come back.";
