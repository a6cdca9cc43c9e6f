import type { Socket } from "node:net";
import { join } from "node:path";
import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { messageSplitter, withHeader } from "../../common/length-prefixed.ts";
import { MAX_PORT_CHUNK_BYTES } from "../../common/ports.ts";
import type { StatePaths } from "../jobs/state-folder.ts";

export const KEEPER_VERSION = 2;
const FRAMING = { headerBytes: 4, maxBytes: 2 * MAX_PORT_CHUNK_BYTES };

/**
 * The path is relative, because a socket's path is limited to about 100 bytes. Both ends run in the keepers' folder.
 */
export function keeperAddress(keeperId: string): string {
  return process.platform === "win32" ? `\\\\.\\pipe\\farhand-keeper-${keeperId}` : `./${keeperId}.sock`;
}

/** A keeper holds this lock for as long as it lives, so whoever can take it knows that the keeper is dead. */
export const keeperLock = (paths: StatePaths, keeperId: string) => join(paths.keepers, `${keeperId}.lock`);

export function keeperFiles(paths: StatePaths, keeperId: string): string[] {
  return ["sock", "lock.pid", "lock"].map((ending) => join(paths.keepers, `${keeperId}.${ending}`));
}

export function sendMessage<D extends DescMessage>(socket: Socket, schema: D, message: MessageInitShape<D>): void {
  socket.write(withHeader(FRAMING, toBinary(schema, create(schema, message))));
}

/** Destroys the socket with the error if a message can't be parsed, or if `receive` throws. */
export function receiveMessages<D extends DescMessage>(
  socket: Socket,
  schema: D,
  receive: (message: MessageShape<D>) => void,
): void {
  const split = messageSplitter(FRAMING);
  socket.on("data", (data) => {
    try {
      for (const body of split(data)) if (!socket.destroyed) receive(fromBinary(schema, body));
    } catch (error) {
      socket.destroy(error instanceof Error ? error : undefined);
    }
  });
}
