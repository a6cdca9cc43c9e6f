import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { startRelay } from "../../support/relay.ts";

async function relayedEcho() {
  const echo = createServer((socket) => socket.on("error", () => {}).pipe(socket)).listen(0, "127.0.0.1");
  await once(echo, "listening");
  const relay = await startRelay(echo.address().port);
  onTestFinished(() => relay.close().then(() => void echo.close()));
  const dial = (text) => {
    const socket = connect(relay.port, "127.0.0.1").on("error", () => {});
    const client = { socket, heard: "" };
    socket.on("data", (chunk) => {
      client.heard += chunk;
    });
    socket.write(text);
    return client;
  };
  return { relay, dial };
}

test("a frozen relay passes and closes nothing, and loses nothing once restored", async () => {
  const { relay, dial } = await relayedEcho();
  const early = dial("a");
  await expect.poll(() => early.heard).toBe("a");
  relay.freeze();
  early.socket.end("b".repeat(1_000_000));
  const late = dial("c");
  await expect.poll(() => relay.connections).toBe(2);
  expect([early.heard, late.heard, early.socket.closed]).toEqual(["a", "", false]);
  relay.restore();
  await expect.poll(() => [early.heard.length, late.heard, early.socket.closed]).toEqual([1_000_001, "c", true]);
});

test("a relay can drop every connection, answer in the target's place, and come back", async () => {
  const { relay, dial } = await relayedEcho();
  const early = dial("a");
  await expect.poll(() => early.heard).toBe("a");
  relay.cut();
  const refused = dial("b");
  await expect.poll(() => [early.socket.closed, refused.socket.closed, refused.heard]).toEqual([true, true, ""]);
  relay.serve("<html>");
  const misled = dial("c");
  await expect.poll(() => misled.heard).toBe("<html>");
  relay.restore();
  const late = dial("d");
  await expect.poll(() => late.heard).toBe("d");
});
