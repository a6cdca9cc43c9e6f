import type { PortRequest } from "../../common/gen/farhand/v1/port_pb.ts";
import { MAX_OPEN_PORT_REQUESTS, MAX_PORT_CHUNK_BYTES } from "../../common/ports.ts";
import { MalformedFrame } from "../jobs/validation.ts";
import type { Runner } from "../runner/runner.ts";
import type { Outbox } from "./outbox.ts";

const MAX_ID_LENGTH = 64;

/**
 * Returns the handler for one link's PortRequests. Replies use the lowest-priority lane, so they never delay reports.
 */
export function answerPortRequests(runner: Runner, outbox: Outbox): (request: PortRequest) => void {
  let open = 0;
  return (request) => {
    const { requestId, scope, connectionId, ask } = request;
    if (++open > MAX_OPEN_PORT_REQUESTS)
      throw new MalformedFrame(`more than ${MAX_OPEN_PORT_REQUESTS} requests for ports are open`);
    const bytes = ask.case === "write" ? ask.value.data.length : 0;
    if (bytes > MAX_PORT_CHUNK_BYTES || Math.max(scope.length, connectionId.length) > MAX_ID_LENGTH)
      throw new MalformedFrame("a request for a port is too large");
    void runner.askForPort(request).then((reply) =>
      outbox.put("output", request, () => {
        open--;
        return { case: "portReply", value: { ...reply, requestId } };
      }),
    );
  };
}
