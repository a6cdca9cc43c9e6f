/** OpenSSH's own programs and agents, which do all the cryptography. The keeper never reads a private key. */
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { join, relative } from "node:path";
import { text } from "node:stream/consumers";
import { Problem } from "../../../common/problem.ts";
import { inheritedEnvironment } from "../../processes/environment.ts";
import { programPath } from "../../processes/programs.ts";
import { messagesFrom, string } from "./wire.ts";

const PROGRAM_TIMEOUT_MS = 10_000;
/** The agent is killed when the script's input closes, so it can't outlive a keeper that is killed. */
const AGENT_SCRIPT = 'ssh-agent -D -a "$0" & exec >&-; read -r _; kill $!';

const environment = () => ({ ...inheritedEnvironment(), PATH: programPath(), SSH_ASKPASS_REQUIRE: "never" });
const notInstalled = (program: string) =>
  new Problem(`Can't run ${program}.`, "Install OpenSSH's client, 8.9 or later.");

/** Runs the program with no terminal, so one that wants a passphrase fails at once. */
export async function runOpenSsh(program: string, args: string[], env: Record<string, string> = {}) {
  const child = spawn(program, args, {
    env: { ...environment(), ...env },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: PROGRAM_TIMEOUT_MS,
    detached: true,
  });
  const closed = once(child, "close").catch(() => Promise.reject(notInstalled(program)));
  const [[code], output, complaint] = await Promise.all([closed, text(child.stdout), text(child.stderr)]);
  return { succeeded: code === 0, lines: output.split(/\r?\n/).filter(Boolean), complaint: complaint.trim() };
}

/** Runs `work` with a new, empty ssh-agent. It is not restricted, so no job may be able to see `folder`. */
export async function withOwnAgent<Result>(folder: string, work: (socket: string) => Promise<Result>): Promise<Result> {
  // Relative, because a socket's path is limited to about 100 bytes.
  const socket = `./${relative("", join(folder, `agent-${randomBytes(4).toString("hex")}`))}`;
  const agent = spawn("/bin/sh", ["-c", AGENT_SCRIPT, socket], {
    env: environment(),
    stdio: ["pipe", "pipe", "ignore"],
  });
  await once(agent, "spawn");
  try {
    // It prints its variables once it listens.
    const [greeting] = await Promise.race([once(agent.stdout, "data"), once(agent.stdout, "end")]);
    if (!greeting) throw notInstalled("ssh-agent");
    return await work(socket);
  } finally {
    agent.stdin.destroy();
  }
}

/** Sends the requests on one connection, each after the answer to the one before. Gives the last answer. */
export async function askAgent(socket: string, requests: Buffer[], signal: AbortSignal): Promise<Buffer> {
  const connection = connect({ path: socket, signal }).on("error", () => {});
  const answers = messagesFrom(connection);
  let answer: Buffer = Buffer.alloc(0);
  try {
    for (const request of requests) {
      connection.write(string(request));
      const next = await answers.next();
      if (next.done) throw new Error("it hung up");
      answer = next.value;
    }
    return answer;
  } finally {
    connection.destroy();
  }
}
