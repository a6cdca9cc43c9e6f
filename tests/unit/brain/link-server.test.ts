import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadAuthority } from "../../../brain/machines/authority.ts";
import { createLinkServer } from "../../../brain/machines/link-server.ts";
import { openStore } from "../../../brain/store/store.ts";
import { BRAIN_SERVER_NAME } from "../../../common/grpc.ts";

async function startServer() {
  const folder = mkdtempSync(join(tmpdir(), "farhand-"));
  const store = await openStore({ engine: "sqlite", path: join(folder, "brain.db") });
  const authority = await loadAuthority(store);
  const server = await createLinkServer({ store, authority, term() {}, heartbeatMs: 10_000, fetchers: new Map() });
  await once(server.socket.listen(0, "127.0.0.1"), "listening");
  onTestFinished(async () => {
    vi.useRealTimers();
    await server.stop();
    await store.close();
    rmSync(folder, { recursive: true });
  });
  return {
    async dial() {
      const client = connect(server.socket.address().port, "127.0.0.1").on("error", () => {});
      const [accepted] = await once(server.socket, "connection");
      return { client, accepted, closed: new Promise((resolve) => accepted.on("close", resolve)) };
    },
    async handshake(socket) {
      const ca = authority.certificate.toString();
      await once(connectTls({ socket, ca, servername: BRAIN_SERVER_NAME, ALPNProtocols: ["h2"] }), "secureConnect");
    },
  };
}

test.each(["end", "resetAndDestroy"])("a connection that sends nothing is closed at its %s", async (leave) => {
  const { dial } = await startServer();
  const { client, accepted, closed } = await dial();
  client[leave]();
  await closed;
  expect(accepted.destroyed).toBe(true);
});

test("a silent connection is closed after 30 s, and one that spoke in time is not", async () => {
  const { dial, handshake } = await startServer();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const [silent, slow] = [await dial(), await dial()];
  vi.advanceTimersByTime(29_000);
  await handshake(slow.client);
  expect(silent.accepted.destroyed).toBe(false);
  vi.advanceTimersByTime(1000);
  expect([silent.accepted.destroyed, slow.accepted.destroyed]).toEqual([true, false]);
});
