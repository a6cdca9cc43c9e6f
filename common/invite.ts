import { createHash } from "node:crypto";
import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { type Invite, InviteSchema } from "./gen/farhand/v1/link_pb.ts";
import { Problem } from "./problem.ts";

const PREFIX = "farhand1_";
const CHECK_BYTES = 4;

const checksum = (body: Uint8Array) => createHash("sha256").update(body).digest().subarray(0, CHECK_BYTES);

export function encodeInvite(invite: MessageInitShape<typeof InviteSchema>): string {
  const body = toBinary(InviteSchema, create(InviteSchema, invite));
  return PREFIX + Buffer.concat([body, checksum(body)]).toString("base64url");
}

/** Forgives the line breaks and quotes that mail and chat put into a long word. */
export function decodeInvite(pasted: string): Invite {
  const text = pasted.replace(/[\s"'`\u2018-\u201d]/g, "");
  const remedy = "Copy the whole line again, or make a new one with `farhand machine invite`.";
  if (!text.startsWith(PREFIX)) throw new Problem(`That is not an invite: one starts with "${PREFIX}".`, remedy);
  const bytes = Buffer.from(text.slice(PREFIX.length), "base64url");
  const body = bytes.subarray(0, -CHECK_BYTES);
  if (PREFIX + bytes.toString("base64url") !== text || !checksum(body).equals(bytes.subarray(-CHECK_BYTES))) {
    throw new Problem("The invite is damaged: part of it is missing or was changed.", remedy);
  }
  return fromBinary(InviteSchema, body);
}
