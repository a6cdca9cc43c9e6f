import { IncomingMessage } from "node:http";

/**
 * Once a server takes any upgrade, Node hands it every request that offers one, and Java's client and `curl --http2`
 * offer HTTP/2 with each ordinary request. Node decides by `upgrade`, and has no option for this before version 24.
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
