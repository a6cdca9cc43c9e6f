import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { Problem } from "./problem.ts";

const MAX_SECRET_BYTES = 64 * 1024;

/**
 * Reads a line from a terminal without echo, or else all of standard input. An argument would show in the process list.
 */
export async function readSecret(prompt: string): Promise<string> {
  if (!process.stdin.isTTY) {
    let bytes = Buffer.alloc(0);
    for await (const chunk of process.stdin) {
      bytes = Buffer.concat([bytes, chunk]);
      if (bytes.length > MAX_SECRET_BYTES) throw new Problem(`The input is over ${MAX_SECRET_BYTES} bytes.`);
    }
    return bytes.toString();
  }
  const noEcho = new Writable({ write: (_chunk, _encoding, done) => done() });
  const line = createInterface({ input: process.stdin, output: noEcho, terminal: true });
  process.stderr.write(prompt);
  try {
    return await new Promise((resolve, reject) =>
      line.on("line", resolve).on("close", () => reject(new Problem("Cancelled."))),
    );
  } finally {
    line.close();
    process.stderr.write("\n");
  }
}
