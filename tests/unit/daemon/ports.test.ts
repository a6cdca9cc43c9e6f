import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { HeldConnection } from "../../../daemon/keeper/ports/held-connection.ts";
import {
  linuxSockets,
  macosHolders,
  macosSockets,
  windowsSockets,
} from "../../../daemon/keeper/ports/socket-tables.ts";
import { until } from "../../support/programs.ts";

const addresses = (sockets) => sockets.map(({ host, port, holder }) => `${host} ${port} ${holder}`);

test("Linux's listeners are read with the address that reaches each, Java's included", () => {
  const row = (address, state, inode) =>
    `   0: ${address} ${"0".repeat(address.length - 5)}:0000 ${state} 00000000:00000000 00:00000000 00000000  1000        0 ${inode} 1 0000000000000000 100 0 0 10 0\n`;
  const table = [
    row("00000000:1F90", "0A", 11),
    row("0200007F:0050", "0A", 12),
    row("0100007F:0051", "07", 13),
    row("00000000000000000000000000000000:1435", "0A", 14),
    row("00000000000000000000000001000000:1436", "0A", 15),
    row("0000000000000000FFFF00000100007F:1437", "0A", 16),
  ];
  expect(addresses(linuxSockets(table.join("")))).toEqual([
    "127.0.0.1 8080 11",
    "127.0.0.2 80 12",
    "::1 5173 14",
    "::1 5174 15",
    "127.0.0.1 5175 16",
  ]);
});

test("on macOS, a command's socket on every address is told from another's on loopback at the same port", () => {
  const sockets = macosSockets(`Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp46      0      0  *.5432                 *.*                    LISTEN
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp6       0      0  ::1.5173               *.*                    LISTEN
tcp4       0      0  127.0.0.1.5432         127.0.0.1.50211        ESTABLISHED
`);
  const own = macosHolders("p501\nf20\ntIPv6\nn*:5432\nf21\ntIPv6\nn[::1]:5173\n");
  expect(sockets.map(({ host, port, holder }) => [host, port, own.includes(holder)])).toEqual([
    ["127.0.0.1", 5432, true],
    ["127.0.0.1", 5432, false],
    ["::1", 5173, true],
  ]);
});

test("Windows' listeners are read in any language", () => {
  const table = [
    "  TCP    0.0.0.0:135            0.0.0.0:0              ABHÖREN         1044",
    "  TCP    127.0.0.1:5173         127.0.0.1:50211        HERGESTELLT     7120",
    "  TCP    [::1]:5173             [::]:0                 EN ÉCOUTE       7120",
    "  UDP    0.0.0.0:500            *:*                                    4312",
  ];
  expect(addresses(windowsSockets(table.join("\r\n")))).toEqual(["127.0.0.1 135 1044", "::1 5173 7120"]);
});

async function hold() {
  const listener = createServer({ allowHalfOpen: true }).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const held = new HeldConnection(connect({ port: listener.address().port, host: "127.0.0.1" }), () => {});
  const [server] = await once(listener, "connection");
  onTestFinished(() => {
    for (const close of [() => held.close(), () => server.destroy(), () => listener.close()]) close();
  });
  return { held, server: server.on("error", () => {}) };
}

test("a read or a write that is repeated on the next link loses and doubles nothing", async () => {
  const { held, server } = await hold();
  let got = "";
  server.on("data", (data) => (got += data));
  const write = (offset, text, end = false) => held.write({ offset, data: Buffer.from(text), end });
  for (const [offset, text] of [
    [0n, "one "],
    [0n, "one "],
    [4n, "two"],
    [0n, "one "],
  ])
    await write(offset, text);
  await expect(write(99n, "gap")).rejects.toThrow("out of order");
  await write(7n, "", true);
  await until(() => server.readableEnded);
  expect(got).toBe("one two");

  const lost = held.read(0);
  const repeated = held.read(0);
  server.end("answer");
  expect(await lost).toEqual({ again: true });
  expect(String((await repeated).data)).toBe("answer");
  expect(String((await held.read(0)).data)).toBe("answer");
  expect(await held.read(6)).toEqual({});
});

test("a server that doesn't read is sent no more, and the brain is told to ask again", async () => {
  const { held } = await hold();
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const data = Buffer.alloc(128 * 1024);
  let offset = 0n;
  for (; offset < 2n ** 28n; offset += BigInt(data.length)) {
    const writing = held.write({ offset, data, end: false });
    await vi.advanceTimersByTimeAsync(15_000);
    if ((await writing).again) break;
  }
  expect(offset).toBeLessThan(2n ** 25n);
});
