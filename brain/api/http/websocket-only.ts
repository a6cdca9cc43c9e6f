import { IncomingMessage } from "node:http";

/**
 * Treats only WebSocket requests as upgrades. Once a server listens for upgrades, Node gives that listener every
 * request that offers one. But Java's client and `curl --http2` offer HTTP/2 with ordinary requests. Node decides by
 * the `upgrade` property, and has no option for this before version 24.
 */
export class WebSocketOnlyRequest extends IncomingMessage {
  declare private offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered;
  }
}
