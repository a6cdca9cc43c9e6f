import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type PortReply, PortReplySchema, type PortRequestSchema } from "../../common/gen/farhand/v1/port_pb.ts";
import { MAX_OPEN_PORT_REQUESTS } from "../../common/ports.ts";
import type { Frame } from "./dispatch.ts";

export type PortAsk = MessageInitShape<typeof PortRequestSchema>;

/** Sends requests for a scope's ports over one link. */
export interface PortAsker {
  /** Resolves to undefined if the link drops first. */
  ask(request: PortAsk): Promise<PortReply | undefined>;
  receive(reply: PortReply): void;
}

/**
 * `write` calls back once the frame is on its way. Requests are sent one at a time, so a job's offer or stop waits
 * behind at most one of them.
 */
export function createPortAsker(write: (frame: Frame, written: () => void) => void, dropped: AbortSignal): PortAsker {
  const open = new Map<number, (reply: PortReply | undefined) => void>();
  const unsent: PortAsk[] = [];
  let lastId = 0;
  let isSending = false;
  dropped.addEventListener("abort", () => {
    for (const settle of open.values()) settle(undefined);
  });

  function sendNext(): void {
    const value = dropped.aborted ? undefined : unsent.shift();
    isSending = value !== undefined;
    if (value) write({ case: "portRequest", value }, sendNext);
  }

  return {
    async ask(request) {
      if (dropped.aborted) return undefined;
      if (open.size >= MAX_OPEN_PORT_REQUESTS)
        return create(PortReplySchema, { refusal: "The machine's link has too many requests for ports open." });
      const requestId = ++lastId % 2 ** 32;
      const answered = new Promise<PortReply | undefined>((resolve) => open.set(requestId, resolve));
      unsent.push({ ...request, requestId });
      if (!isSending) sendNext();
      return answered;
    },
    receive(reply) {
      open.get(reply.requestId)?.(reply);
      open.delete(reply.requestId);
    },
  };
}
