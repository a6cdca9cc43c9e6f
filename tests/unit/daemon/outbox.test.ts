import { expect, test } from "vitest";
import { Outbox } from "../../../daemon/link/outbox.ts";

test("on a slow link a job's reports merge into its latest, which goes ahead of output and behind heartbeats", async () => {
  const sent = [];
  let unblock;
  const blocked = new Promise((resolve) => {
    unblock = resolve;
  });
  const outbox = new Outbox((frame) => {
    sent.push(frame);
    return blocked;
  }, expect.unreachable);
  outbox.put("output", 1, () => "chunk 1");
  await expect.poll(() => sent).toEqual(["chunk 1"]);

  outbox.put("output", 2, () => "chunk 2");
  for (const state of ["running", "exited"]) outbox.put("report", "job", () => state);
  outbox.put("control", "heartbeat", () => "heartbeat");
  unblock();
  await expect.poll(() => sent).toEqual(["chunk 1", "heartbeat", "exited", "chunk 2"]);
});
