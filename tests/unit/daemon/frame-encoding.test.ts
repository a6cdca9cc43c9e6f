import { fromBinary } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { DaemonFrameSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { MAX_CHUNK_BYTES } from "../../../common/limits.ts";
import { encodeFrame } from "../../../daemon/link/frame-encoding.ts";

const decoded = (frame) => fromBinary(DaemonFrameSchema, new Uint8Array(Buffer.concat(encodeFrame(frame))));

test.each([0, 1, 110, 127, 128, 16_384, MAX_CHUNK_BYTES])("a chunk of %i bytes decodes to what was sent", (length) => {
  const data = Uint8Array.from({ length }, (_, index) => index % 251);
  const frame = { case: "outputChunk", value: { fetchId: 7, offset: 2n ** 33n, size: 2n ** 34n, ended: true, data } };
  const { data: received, ...fields } = decoded(frame).frame.value;
  expect(fields).toMatchObject({ fetchId: 7, offset: 2n ** 33n, size: 2n ** 34n, ended: true, gone: false });
  expect(Buffer.compare(received, data)).toBe(0);
});

test("a job's output is sent without being copied", () => {
  const data = new Uint8Array(1000);
  expect(encodeFrame({ case: "outputChunk", value: { data } })[1]).toBe(data);
});
