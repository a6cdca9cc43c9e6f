/** Gets a signature that the restricted agent has agreed to, from a key file or from the owner's own agent. */
import { Problem } from "../../../common/problem.ts";
import type { SshKeys } from "../../policy/ssh-rules.ts";
import { askAgent, runOpenSsh, withOwnAgent } from "./openssh.ts";
import { Message } from "./wire.ts";

/** The owner may have to touch a security key, or to confirm in a password manager. */
const SIGNING_TIMEOUT_SECONDS = 60;

interface Order {
  source: SshKeys;
  /** For a login: the message that names the server and has its signature of the session. */
  binding: Buffer | undefined;
  request: Buffer;
  /** For the socket of the keeper's own ssh-agent. */
  hiddenFolder: string;
  signal: AbortSignal;
}

const isSignature = (answer: Buffer | undefined): answer is Buffer => answer?.[0] === Message.SIGN_RESPONSE;

/** Gives the agent protocol's answer, or throws a Problem. */
export async function sign({ source, binding, request, hiddenFolder, signal }: Order): Promise<Buffer> {
  const ending = new AbortController();
  const timer = setTimeout(() => ending.abort(), SIGNING_TIMEOUT_SECONDS * 1000);
  const giveUp = () => ending.abort();
  signal.addEventListener("abort", giveUp);
  const ask = (socket: string, ...requests: Buffer[]) =>
    askAgent(socket, requests, ending.signal).catch(() => undefined);
  try {
    const fromFile = await withOwnAgent(hiddenFolder, async (socket) => {
      // The owner's agent may not know this extension, so the server's signature is always verified here.
      if (binding && (await ask(socket, binding))?.[0] !== Message.SUCCESS)
        throw new Problem(
          "ssh-agent couldn't verify the server's signature.",
          "The machine needs OpenSSH 8.9 or later.",
        );
      if (source.keyFiles.length === 0) return undefined;
      // A file that has a passphrase fails to load, and the others still do.
      await runOpenSsh("ssh-add", ["-k", "--", ...source.keyFiles], { SSH_AUTH_SOCK: socket });
      return ask(socket, request);
    });
    if (isSignature(fromFile)) return fromFile;

    // Some agents get a new socket at each login. The daemon's own SSH_AUTH_SOCK is tried only if the policy has no
    // socket that answers.
    const requests = binding ? [binding, request] : [request];
    const inherited = process.env.SSH_AUTH_SOCK;
    const answer =
      (source.agent ? await ask(source.agent, ...requests) : undefined) ??
      (inherited ? await ask(inherited, ...requests) : undefined);
    if (isSignature(answer)) return answer;
    throw whyUnsigned(source, ending.signal.aborted, answer !== undefined);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", giveUp);
  }
}

function whyUnsigned({ keyFiles }: SshKeys, timedOut: boolean, agentAnswered: boolean): Problem {
  if (timedOut) {
    return new Problem(
      `the key wasn't released within ${SIGNING_TIMEOUT_SECONDS} s.`,
      "The machine's owner may have to confirm its use there. Ask them, and then try again.",
    );
  }
  const ofFile = keyFiles.length > 0 ? "the key's file has a passphrase or is gone, and " : "";
  return new Problem(
    `${ofFile}the owner's agent ${agentAnswered ? "is locked, lacks the key or declined" : "can't be reached"}.`,
    "The machine's owner can unlock the key, as with `ssh-add`, and then run `farhand-daemon ssh agent` in that terminal.",
  );
}
