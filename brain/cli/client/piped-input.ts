/** Reads what is piped into a command, without hanging on an open input that nobody writes to. */
import { fstatSync, readdirSync, readlinkSync } from "node:fs";

const SILENCE_MS = 2000;

interface Reading {
  /** Reading stops once there is more than this. */
  most: number;
  /** The user has said that input will come, however long that takes. */
  isExpected: boolean;
  say(line: string): void;
}

export function readPipedInput({ most, isExpected, say }: Reading): Promise<Buffer> {
  const { stdin } = process;
  if (stdin.isTTY && !isExpected) return Promise.resolve(Buffer.alloc(0));
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let hasSaid = false;
    function finish() {
      clearTimeout(silence);
      stdin.destroy();
      resolve(Buffer.concat(chunks));
    }
    function afterSilence() {
      if (isExpected || fstatSync(0).isFile() || isFedByCommand()) {
        if (!hasSaid) say("Waiting for the piped input to end.");
        hasSaid = true;
        silence.refresh();
        return;
      }
      const outcome = size > 0 ? `only its first ${size} bytes are attached` : "nothing from it is attached";
      say(`Standard input is open but silent, so ${outcome}. \`--attach -\` waits for it.`);
      finish();
    }
    // If this process was stalled, input may be waiting. Let it be read before deciding that the pipe is silent.
    const silence = setTimeout(() => {
      const before = size;
      setImmediate(() => size === before && !stdin.destroyed && afterSilence());
    }, SILENCE_MS);
    stdin.on("end", finish).on("error", reject);
    stdin.on("data", (chunk: Buffer) => {
      chunks.push(chunk);
      size += chunk.length;
      silence.refresh();
      if (size > most) finish();
    });
  });
}

/**
 * Whether standard input is another command's output, as in `make | tail | farhand ask`. Such input may be silent for a
 * long time. Only Linux shows who writes to a pipe. Elsewhere, any pipe counts if the command runs at a terminal.
 */
function isFedByCommand(): boolean {
  if (!fstatSync(0).isFIFO()) return false;
  if (process.platform !== "linux") return process.stderr.isTTY;
  const pipe = readlinkSync("/proc/self/fd/0");
  return readdirSync("/proc").some((pid) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/1`) === pipe;
    } catch {
      // It isn't a process, has ended, or is someone else's.
      return false;
    }
  });
}
