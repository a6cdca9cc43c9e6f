import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { DaemonFrameSchema, OutputChunkSchema } from "../../common/gen/farhand/v1/link_pb.ts";
import { linkService } from "../../common/grpc.ts";
import type { Frame } from "./outbox.ts";

/**
 * Encodes a frame. Job output is returned separately, to be sent last. The usual encoder would copy it twice, and the
 * allocator wouldn't give that memory back.
 */
export function encodeFrame(frame: Frame): [start: Uint8Array, output?: Uint8Array] {
  if (frame.case !== "outputChunk" || !frame.value.data?.length)
    return [linkService.attach.requestSerialize({ frame })];
  const { data } = frame.value;
  const otherFields = toBinary(OutputChunkSchema, {
    ...create(OutputChunkSchema, frame.value),
    data: new Uint8Array(),
  });
  const beforeData = fieldStart(OutputChunkSchema.field.data.number, data.length);
  const chunkBytes = otherFields.length + beforeData.length + data.length;
  const beforeChunk = fieldStart(DaemonFrameSchema.field.outputChunk.number, chunkBytes);
  return [Buffer.concat([beforeChunk, otherFields, beforeData]), data];
}

const fieldStart = (number: number, bytes: number) =>
  new BinaryWriter().tag(number, WireType.LengthDelimited).uint32(bytes).finish();
