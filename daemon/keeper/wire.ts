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
import type { StatePaths } from "../state-folder.ts";

export const KEEPER_VERSION = 2;
const MAX_MESSAGE_BYTES = 64 * 1024;
const LENGTH_BYTES = 4;

/** Relative, because a socket's path is limited to about 100 bytes: both ends work in the keepers' folder. */
export function keeperAddress(keeperId: string): string {
  return process.platform === "win32" ? `\\\\.\\pipe\\farhand-keeper-${keeperId}` : `./${keeperId}.sock`;
}

/** A keeper holds this lock for as long as it lives, so whoever can take it knows that the keeper is dead. */
export const keeperLock = (paths: StatePaths, keeperId: string) => join(paths.keepers, `${keeperId}.lock`);

export function keeperFiles(paths: StatePaths, keeperId: string): string[] {
  return ["sock", "lock.pid", "lock"].map((ending) => join(paths.keepers, `${keeperId}.${ending}`));
}

export function sendMessage<D extends DescMessage>(socket: Socket, schema: D, message: MessageInitShape<D>): void {
  const body = toBinary(schema, create(schema, message));
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32BE(body.length);
  socket.write(Buffer.concat([length, body]));
}

/** Bytes that aren't a message, and an error in `receive`, end the socket with that error. */
export function receiveMessages<D extends DescMessage>(
  socket: Socket,
  schema: D,
  receive: (message: MessageShape<D>) => void,
): void {
  let pending = Buffer.alloc(0);
  socket.on("data", (data) => {
    pending = Buffer.concat([pending, data]);
    try {
      while (pending.length >= LENGTH_BYTES && !socket.destroyed) {
        const length = pending.readUInt32BE();
        if (length > MAX_MESSAGE_BYTES) throw new Error(`a message of ${length} bytes is over the limit`);
        if (pending.length < LENGTH_BYTES + length) return;
        const body = pending.subarray(LENGTH_BYTES, LENGTH_BYTES + length);
        pending = pending.subarray(LENGTH_BYTES + length);
        receive(fromBinary(schema, body));
      }
    } catch (error) {
      socket.destroy(error instanceof Error ? error : undefined);
    }
  });
}
