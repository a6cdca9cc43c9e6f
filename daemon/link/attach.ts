import { isDeepStrictEqual } from "node:util";
import { type BrainFrame, Refusal_Cause, type Welcome } from "../../common/gen/farhand/v1/link_pb.ts";
import { linkService } from "../../common/grpc.ts";
import { type Heartbeat, startHeartbeat } from "../../common/heartbeat.ts";
import { messageOf } from "../../common/problem.ts";
import { LINK_VERSIONS, versionMismatch } from "../../common/versions.ts";
import { MalformedFrame } from "../jobs/validation.ts";
import type { Connection } from "./client.ts";
import { encodeFrame } from "./frame-encoding.ts";
import { collectWhenQuiet } from "./garbage.ts";
import { startCall } from "./grpc-call.ts";
import { JobTraffic } from "./job-traffic.ts";
import { infoOf, type Machine } from "./machine.ts";
import { Outbox } from "./outbox.ts";

const WELCOME_TIMEOUT_MS = 10_000;
const SHORTEST_HEARTBEAT_MS = 100;
const LONGEST_HEARTBEAT_MS = 60_000;
const USUAL_HEARTBEAT_MS = 10_000;
const MAX_REFUSAL_LENGTH = 500;

/** Why a link ended, or never began. */
export interface LinkEnd {
  cause: string;
  /** Set if one side refused the other on purpose. */
  refusal?: Refusal_Cause;
}

interface Attempt {
  connection: Connection;
  machine: Machine;
  /** Drops the link, with the signal's reason as the cause. */
  signal: AbortSignal;
  onWelcome(): void;
}

/** Serves a link on the connection until it ends. */
export function attach({ connection, machine, signal, onWelcome }: Attempt): Promise<LinkEnd> {
  return new Promise((resolve) => {
    const hello = {
      versions: LINK_VERSIONS,
      info: infoOf(machine),
      journalId: machine.journal.id,
      retainedJobIds: machine.journal.retainedIds(),
    };
    const call = startCall(connection.session, linkService.attach, {
      message(frame) {
        try {
          if (!ended) receive(frame);
        } catch (error) {
          fail(error);
        }
      },
      end: (error) =>
        error instanceof MalformedFrame
          ? fail(error)
          : end({ cause: error?.message.slice(0, MAX_REFUSAL_LENGTH) ?? "the brain closed the link" }),
    });
    const outbox = new Outbox((frame) => call.sendEncoded(...encodeFrame(frame)), fail);
    const deadline = setTimeout(end, WELCOME_TIMEOUT_MS, { cause: `no answer within ${WELCOME_TIMEOUT_MS / 1000} s` });
    let heartbeat: Heartbeat | undefined;
    let traffic: JobTraffic | undefined;
    let ended = false;

    function end(how: LinkEnd): void {
      if (ended) return;
      ended = true;
      clearTimeout(deadline);
      heartbeat?.stop();
      traffic?.close();
      resolve(how);
    }

    function fail(error: unknown): void {
      const culprit = error instanceof MalformedFrame ? "the brain sent a malformed frame" : "this machine failed";
      end({ cause: `${culprit}: ${messageOf(error)}` });
    }

    function welcomed(welcome: Welcome): void {
      if (!welcome.versions) throw new MalformedFrame("Welcome names no version");
      const mismatch = versionMismatch(welcome.versions, LINK_VERSIONS);
      if (mismatch) {
        end({ cause: mismatch, refusal: Refusal_Cause.VERSION });
        return;
      }
      clearTimeout(deadline);
      const asked = welcome.heartbeatMs || USUAL_HEARTBEAT_MS;
      heartbeat = startHeartbeat(Math.min(Math.max(asked, SHORTEST_HEARTBEAT_MS), LONGEST_HEARTBEAT_MS), {
        beat: () => outbox.put("control", "heartbeat", () => ({ case: "heartbeat", value: {} })),
        silent: () => end({ cause: "the brain has gone silent" }),
      });
      traffic = new JobTraffic(machine, outbox, welcome);
      if (!isDeepStrictEqual(infoOf(machine), hello.info)) traffic.sendInfo();
      collectWhenQuiet();
      onWelcome();
    }

    function receive({ frame }: BrainFrame): void {
      heartbeat?.heard();
      // A frame of no known kind comes from a newer brain.
      if (frame.case === undefined || frame.case === "heartbeat") return;
      if (frame.case === "refusal") {
        end({ cause: frame.value.message.slice(0, MAX_REFUSAL_LENGTH) || "it refused", refusal: frame.value.cause });
      } else if (frame.case === "welcome") {
        if (traffic) throw new MalformedFrame("a second Welcome");
        welcomed(frame.value);
      } else {
        if (!traffic) throw new MalformedFrame(`${frame.case} came before Welcome`);
        traffic.receive(frame);
      }
    }

    signal.addEventListener("abort", () => end({ cause: String(signal.reason) }));
    outbox.put("control", "hello", () => ({ case: "hello", value: hello }));
  });
}
