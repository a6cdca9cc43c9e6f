import { EventEmitter } from "node:events";
import { expect, test } from "vitest";
import { MAX_OUTSIDERS_BYTES, readBody } from "../../../brain/api/http/body.ts";

const MEBIBYTE = Buffer.alloc(2 ** 20);

function sending(outsider, mebibytes) {
  const request = Object.assign(new EventEmitter(), { headers: {} });
  const outcome = readBody(request, MAX_OUTSIDERS_BYTES, outsider).then(
    ({ length }) => length / 2 ** 20,
    ({ code }) => code,
  );
  for (let sent = 0; sent < mebibytes; sent++) request.emit("data", MEBIBYTE);
  return (event = "end") => {
    request.emit(event);
    return outcome;
  };
}

test("an outsider's unfinished bodies share one limit, which leaves others alone and is freed however they end", async () => {
  const nearlyAll = MAX_OUTSIDERS_BYTES / 2 ** 20 - 1;
  const slow = sending("guest", nearlyAll);
  expect(await sending("guest", 2)()).toBe("too_many");
  for (const outsider of ["other", undefined]) expect(await sending(outsider, 2)()).toBe(2);
  expect(await sending("guest", 1)()).toBe(1);
  expect(await sending("guest", 1)()).toBe(1);
  expect(await slow("error")).toBe("invalid");
  expect(await sending("guest", 2)()).toBe(2);
});
