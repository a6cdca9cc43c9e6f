import { type Client, connect } from "../../../clients/typescript/client.ts";
import { localZone } from "../../../common/zoned-time.ts";
import { findEndpoint } from "../../settings/endpoint.ts";

/** A client for the brain that this computer's settings, or its last login, name. */
export const findBrain = (): Client => connect(findEndpoint());

/** One that also tells the brain this computer's time zone. Looking that up would slow the commands that scripts run. */
export const findBrainAsOwner = (): Client => connect({ ...findEndpoint(), timeZone: localZone() });
