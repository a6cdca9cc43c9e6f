import { type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";

/** The proxy's own answer to a request. It is labelled, so that nobody takes it for the host's. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, cause: string) {
    super(`Farhand's proxy ${cause}`);
    this.status = status;
  }

  answer(response: ServerResponse): void {
    response.writeHead(this.status, this.#reasonPhrase(), this.#headers()).end(`${this.message}\n`);
  }

  /** For a CONNECT, which has no response object. */
  answerRaw(socket: Duplex): void {
    const headers = Object.entries(this.#headers()).map(([name, value]) => `${name}: ${value}\r\n`);
    const head = `HTTP/1.1 ${this.status} ${this.#reasonPhrase()}\r\n${headers.join("")}\r\n`;
    // Unread input would turn the close into a reset, and the answer could be lost.
    socket.resume().end(`${head}${this.message}\n`, () => socket.destroy());
  }

  /** Names the proxy, because many clients show only the status line of a failure. */
  #reasonPhrase(): string {
    return `${STATUS_CODES[this.status]} (Farhand's proxy)`;
  }

  #headers(): Record<string, string> {
    return {
      "Content-Type": "text/plain; charset=utf-8",
      "Content-Length": String(Buffer.byteLength(this.message) + 1),
      "X-Farhand-Refusal": this.message.replace(/[^ -~]/g, "?"),
      Connection: "close",
      ...(this.status === 407 && { "Proxy-Authenticate": 'Basic realm="Farhand"' }),
    };
  }
}
