import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A TCP relay to a loopback port that fails on demand, as a network does. A port of 0 is a server that is down. */
export async function startRelay(targetPort: number | (() => number)) {
  const sockets = new Set<Socket>();
  let connections = 0;
  let frozen = false;
  let muted = false;
  /** What a freeze has held back, in order. Paused sockets keep it to a chunk or so each. */
  const held: (() => void)[] = [];
  let accept = forward;

  function whenThawed(action: () => void) {
    if (frozen) held.push(action);
    else action();
  }

  function track(socket: Socket) {
    sockets.add(socket);
    // Resets are what this relay is for. Each is followed by "close".
    socket.on("error", () => {});
    socket.on("close", () => sockets.delete(socket));
    return socket;
  }

  function pass(from: Socket, to: Socket, isDropped = () => false) {
    from.on("data", (chunk) => {
      if (isDropped()) return;
      from.pause();
      whenThawed(() => to.write(chunk, () => from.resume()));
    });
    from.on("end", () => whenThawed(() => to.end()));
    from.on("close", () => whenThawed(() => to.destroySoon()));
  }

  function forward(client: Socket) {
    whenThawed(() => {
      if (client.destroyed) return;
      const port = typeof targetPort === "number" ? targetPort : targetPort();
      if (port === 0) return void client.resetAndDestroy();
      const target = track(connect({ port, host: "127.0.0.1", allowHalfOpen: true, noDelay: true }));
      pass(client, target, () => muted);
      pass(target, client);
    });
  }

  function dropAll(then: typeof accept) {
    accept = then;
    muted = false;
    frozen = false;
    held.length = 0;
    for (const socket of sockets) socket.destroy();
  }

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    connections++;
    accept(track(client));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  /** Destroys every connection and resets new ones. The port stays bound, so that no other test can take it. */
  const cut = () => dropAll((client) => client.resetAndDestroy());

  return {
    port: (server.address() as AddressInfo).port,
    /** How many have come in so far, whatever became of them. */
    get connections() {
      return connections;
    },
    cut,
    /** Passes nothing on, not even a close, until `restore`. New connections are accepted and hang. */
    freeze() {
      accept = forward;
      frozen = true;
    },
    /** Loses what clients send, until `cut`. */
    mute() {
      muted = true;
    },
    /** Destroys every connection, and answers new ones with these bytes. */
    serve(bytes: string | Uint8Array) {
      dropAll((client) => client.resume().end(bytes));
    },
    restore() {
      accept = forward;
      frozen = false;
      for (const action of held.splice(0)) action();
    },
    async close() {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
