import { EventEmitter } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { serveLink } from "../../../brain/machines/link.ts";
import { openStore } from "../../../brain/store/store.ts";
import { DaemonFrameSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { LINK_VERSIONS } from "../../../common/versions.ts";
import { gate } from "../../support/scripts.ts";

test("output is fetched over a machine's newer link, though a slow read held up the older one's opening", async () => {
  const folder = mkdtempSync(join(tmpdir(), "farhand-"));
  const location = { engine: "sqlite", path: join(folder, "brain.db") };
  const [store, reader] = [await openStore(location), await openStore(location)];
  onTestFinished(async () => {
    await Promise.all([store.close(), reader.close()]);
    rmSync(folder, { recursive: true });
  });
  await store.db.insertInto("machines").values({ id: "machine_a", name: "a", pairedAt: 0, presenceAt: 0 }).execute();
  const linkId = async () =>
    (await store.db.selectFrom("machines").select("linkId").where("name", "=", "a").executeTakeFirstOrThrow()).linkId;
  const fetchers = new Map();

  function dial(db) {
    const [dropped, sent] = [new AbortController(), []];
    const call = Object.assign(new EventEmitter(), {
      ...{ pause() {}, resume() {}, end() {}, write: ({ frame }) => sent.push(frame.case) },
      getAuthContext: () => ({ sslPeerCertificate: { valid_to: "2999-01-01", subject: { CN: "machine_a" } } }),
    });
    const context = { store: { ...store, db }, term: () => ({ id: "alone" }), heartbeatMs: 60_000, fetchers };
    const ended = serveLink(context, call, dropped);
    const frame = { case: "hello", value: { versions: LINK_VERSIONS, journalId: "journal" } };
    call.emit("data", create(DaemonFrameSchema, { frame }));
    return { dropped, sent, ended };
  }

  // On PostgreSQL, reads have connections of their own, so a later one can finish first.
  const slow = gate();
  const older = dial(
    reader.db.withPlugin({
      transformQuery: ({ node }) => node,
      transformResult: async ({ result }) => (result.rows[0]?.linkId ? slow.opened.then(() => result) : result),
    }),
  );
  await expect.poll(linkId).not.toBeNull();
  const newer = dial(store.db);
  await expect.poll(() => newer.sent).toContain("welcome");
  slow.open();
  await older.ended;

  const inUse = fetchers.get("machine_a")?.dropped;
  newer.dropped.abort();
  await newer.ended;
  expect(inUse === newer.dropped.signal).toBe(true);
});
