import type { MessageInitShape } from "@bufbuild/protobuf";
import type { DaemonFrameSchema } from "../../common/gen/farhand/v1/link_pb.ts";

export type Frame = NonNullable<MessageInitShape<typeof DaemonFrameSchema>["frame"]>;

/** Most urgent first. */
const LANES = ["control", "report", "output"] as const;
type Lane = (typeof LANES)[number];

/**
 * Sends one frame at a time, so that nothing urgent queues behind output. A frame is built only when its turn comes. So
 * on a slow link the queue holds just one small entry for each key, and what is sent is up to date.
 */
export class Outbox {
  readonly #write: (frame: Frame) => Promise<void>;
  readonly #fail: (error: unknown) => void;
  readonly #lanes: Record<Lane, Map<unknown, () => Frame | undefined>> = {
    control: new Map(),
    report: new Map(),
    output: new Map(),
  };
  #sending = false;

  constructor(write: (frame: Frame) => Promise<void>, fail: (error: unknown) => void) {
    this.#write = write;
    this.#fail = fail;
  }

  /** Queues a frame, replacing any waiting entry with the same key. */
  put(lane: Lane, key: unknown, build: () => Frame | undefined): void {
    this.#lanes[lane].set(key, build);
    if (this.#sending) return;
    this.#sending = true;
    queueMicrotask(() => void this.#sendAll().catch(this.#fail));
  }

  async #sendAll(): Promise<void> {
    for (let build = this.#take(); build; build = this.#take()) {
      const frame = build();
      if (frame) await this.#write(frame);
    }
    this.#sending = false;
  }

  #take(): (() => Frame | undefined) | undefined {
    for (const lane of LANES) {
      for (const [key, build] of this.#lanes[lane]) {
        this.#lanes[lane].delete(key);
        return build;
      }
    }
    return undefined;
  }
}
