/**
 * Removes the dashboard's cookie from forwarded traffic. Browsers share cookies between the ports of a host, so a page
 * that `farhand forward` serves could make the browser send that cookie to the task's server.
 */
import { Transform } from "node:stream";

const SECRET_LENGTH = 32;
const WHOLE = new RegExp(`farhand\\d{0,5}=([\\w-]{${SECRET_LENGTH}})`, "g");
const UNFINISHED = new RegExp(`farhand\\d{0,5}=([\\w-]{0,${SECRET_LENGTH - 1}})$`);
const LONGEST_NAME = "farhand65535=".length;
/** Bytes that only look like the start of a cookie are sent on after this long. */
const HOLD_MS = 5000;

/** Passes bytes through unchanged, except that a valid sign-in cookie's value is overwritten with x's. */
export function blankingCookies(isSignIn: (secret: string) => Promise<boolean>): Transform {
  /** The end of what has been passed on, which may be a cookie's name. */
  let before = "";
  /** What may be the start of a cookie's value. */
  let held = "";
  let timer: NodeJS.Timeout | undefined;
  let lastLookup = { secret: "", isReal: false };

  async function blank(chunk: Buffer): Promise<Buffer> {
    const text = before + held + chunk.toString("latin1");
    const bytes = Buffer.from(text, "latin1");
    for (const { 0: cookie, 1: secret = "", index } of text.matchAll(WHOLE)) {
      if (lastLookup.secret !== secret) lastLookup = { secret, isReal: await isSignIn(secret) };
      if (lastLookup.isReal) bytes.fill("x", index + cookie.length - SECRET_LENGTH, index + cookie.length);
    }
    const start = before.length;
    held = UNFINISHED.exec(text.slice(-LONGEST_NAME - SECRET_LENGTH))?.[1] ?? "";
    const end = text.length - held.length;
    before = text.slice(Math.max(0, end - LONGEST_NAME), end);
    return bytes.subarray(start, end);
  }

  function release(): void {
    clearTimeout(timer);
    if (held) stream.push(Buffer.from(held, "latin1"));
    [before, held] = ["", ""];
  }

  /** Releases the held bytes unless the stream is backed up, in which case the rest of the cookie may be queued. */
  function releaseIfQuiet(): void {
    if (stream.writableLength > 0 || stream.readableLength > 0) timer?.refresh();
    else release();
  }

  const stream = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      clearTimeout(timer);
      blank(chunk).then((bytes) => {
        if (held) timer = setTimeout(releaseIfQuiet, HOLD_MS).unref();
        done(null, bytes.length > 0 ? bytes : undefined);
      }, done);
    },
    flush(done) {
      release();
      done();
    },
  });
  return stream.on("close", () => clearTimeout(timer));
}
