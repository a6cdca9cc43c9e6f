import { rmSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { KeeperNoticeSchema, KeeperRequestSchema } from "../../common/gen/farhand/v1/keeper_pb.ts";
import type { PortReplySchema, PortRequest } from "../../common/gen/farhand/v1/port_pb.ts";
import { tryLock } from "../../common/lock.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import {
  KEEPER_VERSION,
  keeperAddress,
  keeperFiles,
  keeperLock,
  receiveMessages,
  sendMessage,
} from "../keeper/wire.ts";

const RECONNECT_MS = 1000;
const KEEPER_AWAY = { refusal: "The machine's daemon is out of touch with the task's commands. Try again." };

export type PortAnswer = MessageInitShape<typeof PortReplySchema>;

interface KeeperEvents {
  /** Notices and requests may have been missed: look at the journal again. */
  interrupted(): void;
  connected(): void;
  jobChanged(jobId: string): void;
  outputGrew(jobId: string): void;
}

/** The daemon's connection to one keeper. The process's working directory must be the keepers' folder. */
export class KeeperConnection {
  readonly id: string;
  readonly #paths: StatePaths;
  #socket: Socket | undefined;
  #servesPorts = false;
  readonly #portRequests = new Map<number, (reply: PortAnswer) => void>();
  #lastRequestId = 0;

  constructor(paths: StatePaths, id: string) {
    this.id = id;
    this.#paths = paths;
  }

  get isConnected(): boolean {
    return this.#socket !== undefined;
  }

  /** The request is dropped if the keeper isn't connected. */
  send(request: MessageInitShape<typeof KeeperRequestSchema>["request"]): void {
    if (this.#socket) sendMessage(this.#socket, KeeperRequestSchema, { request });
  }

  /** Gives the request a new id, because ids from different links could collide. */
  async askForPort(request: PortRequest): Promise<PortAnswer> {
    // An open connection survives a daemon restart, and the link may be up before the keeper answers. So ask to retry.
    if (!this.#socket) return request.connectionId ? sleep(RECONNECT_MS / 4, { again: true }) : KEEPER_AWAY;
    if (!this.#servesPorts)
      return { refusal: "The task's commands date from before the daemon's upgrade. Have it start them all again." };
    const requestId = ++this.#lastRequestId % 2 ** 32;
    this.send({ case: "portRequest", value: { ...request, requestId } });
    const answered = new Promise<PortAnswer>((resolve) => this.#portRequests.set(requestId, resolve));
    return answered.finally(() => this.#portRequests.delete(requestId));
  }

  /** Stays connected for as long as the keeper lives, and resolves only once it is certainly dead. */
  async follow(on: KeeperEvents): Promise<void> {
    for (let failures = 0; ; ) {
      const { greeted, trouble } = await this.#converse(on);
      if (this.#buryIfDead()) return;
      failures = greeted ? 0 : failures + 1;
      if (failures === 1) log.warn(`Can't talk to a keeper: ${trouble}. Its jobs carry on.`, { keeper: this.id });
      on.interrupted();
      if (!greeted) await sleep(RECONNECT_MS);
    }
  }

  #converse(on: KeeperEvents): Promise<{ greeted: boolean; trouble: string }> {
    return new Promise((resolve) => {
      const socket = connect(keeperAddress(this.id));
      let trouble = "it hung up";
      socket.on("error", (error) => {
        trouble = error.message;
      });
      socket.on("close", () => {
        resolve({ greeted: this.isConnected, trouble });
        this.#socket = undefined;
        for (const settle of this.#portRequests.values()) settle(KEEPER_AWAY);
      });
      receiveMessages(socket, KeeperNoticeSchema, ({ notice }) => {
        if (notice.case === "jobChanged") on.jobChanged(notice.value);
        if (notice.case === "outputGrew") on.outputGrew(notice.value);
        if (notice.case === "servesPorts") this.#servesPorts = true;
        if (notice.case === "portReply") this.#portRequests.get(notice.value.requestId)?.(notice.value);
        if (notice.case !== "version") return;
        if (notice.value !== KEEPER_VERSION) throw new Error(`it speaks version ${notice.value}`);
        this.#socket = socket;
        on.connected();
      });
    });
  }

  #buryIfDead(): boolean {
    try {
      const lock = tryLock(keeperLock(this.#paths, this.id));
      if (!lock.held) return false;
      lock.release();
      for (const file of keeperFiles(this.#paths, this.id)) rmSync(file, { force: true });
      return true;
    } catch (error) {
      log.warn(`Can't tell whether a keeper is alive: ${messageOf(error)}.`, { keeper: this.id });
      return false;
    }
  }
}
