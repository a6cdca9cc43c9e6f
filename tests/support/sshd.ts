/** OpenSSH's own server and agent, for one test, with keys made in a temporary folder. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { locate } from "../../scripts/system-packages.js";
import { startRelay } from "./relay.ts";

/** Gives the public key, with no comment. */
export function makeKey(file, { type = "ed25519", passphrase = "" } = {}) {
  const size = type === "rsa" ? ["-b", "2048"] : [];
  execFileSync("ssh-keygen", ["-q", "-t", type, ...size, "-N", passphrase, "-C", "", "-f", file]);
  return readFileSync(`${file}.pub`, "utf8").trim();
}

async function start(program, args, stream) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
  const ended = once(child, "exit");
  const stop = () => {
    child.kill();
    return ended;
  };
  onTestFinished(stop);
  await once(child[stream], "data");
  child.stderr.resume();
  return stop;
}

/** Listens on loopback, and lets the present user in with the keys in `folder`/authorized_keys. */
export async function startSshd(folder, hostKeyFile, ...settings) {
  const placeholder = await startRelay(0);
  await placeholder.close();
  const { port } = placeholder;
  const config = join(folder, `sshd_config_${port}`);
  const lines = [
    ...[`ListenAddress 127.0.0.1:${port}`, `HostKey ${hostKeyFile}`, `AuthorizedKeysFile ${folder}/authorized_keys`],
    ...["AuthenticationMethods publickey", "StrictModes no", "PidFile none", `SetEnv HOME=${folder}`],
  ];
  writeFileSync(config, [...lines, ...settings, ""].join("\n"));
  // As root, sshd refuses to start without its privilege separation folder.
  if (process.getuid() === 0) mkdirSync("/run/sshd", { recursive: true });
  await start(locate("sshd"), ["-D", "-e", "-f", config], "stderr");
  return port;
}

/** Gives what stops it. */
export const startAgent = (socket) => start("ssh-agent", ["-D", "-a", socket], "stdout");
