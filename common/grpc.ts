import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import type { MethodDefinition } from "@grpc/grpc-js";
import { LinkService } from "./gen/farhand/v1/link_pb.ts";

/** The name in every brain's certificate. A daemon trusts its brain's CA alone, so the address needn't match. */
export const BRAIN_SERVER_NAME = "brain.farhand.internal";

/** A gRPC method that sends plain initialiser objects and receives full protobuf messages. */
type Method<I extends DescMessage, O extends DescMessage> = MethodDefinition<
  MessageInitShape<I>,
  MessageInitShape<O>
> & {
  requestDeserialize(bytes: Buffer): MessageShape<I>;
  responseDeserialize(bytes: Buffer): MessageShape<O>;
};

function encoder<D extends DescMessage>(schema: D) {
  return (message: MessageInitShape<D>) => {
    const bytes = toBinary(schema, create(schema, message));
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  };
}

function define<I extends DescMessage, O extends DescMessage>(
  method: Omit<DescMethod, "input" | "output"> & { input: I; output: O },
): Method<I, O> {
  const streams = method.methodKind === "bidi_streaming";
  return {
    path: `/${method.parent.typeName}/${method.name}`,
    requestStream: streams,
    responseStream: streams,
    requestSerialize: encoder(method.input),
    responseSerialize: encoder(method.output),
    requestDeserialize: (bytes: Buffer) => fromBinary(method.input, bytes),
    responseDeserialize: (bytes: Buffer) => fromBinary(method.output, bytes),
  };
}

/** The generated service in the form that grpc-js takes. */
export const linkService = {
  pair: define(LinkService.method.pair),
  renew: define(LinkService.method.renew),
  probe: define(LinkService.method.probe),
  unpair: define(LinkService.method.unpair),
  listPasskeys: define(LinkService.method.listPasskeys),
  attach: define(LinkService.method.attach),
};
