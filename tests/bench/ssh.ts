import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { installLine, locate } from "../../scripts/system-packages.js";
import { until } from "../support/programs.ts";
import { startRelay } from "../support/relay.ts";

const run = promisify(execFile);

/** An OpenSSH server of its own on loopback, with a ControlMaster connection open. Its shell reads no start-up file. */
export async function startSsh(folder) {
  if (!locate("sshd")) throw new Error(`The baseline needs sshd: ${installLine(["sshd"])}`);
  const file = (name) => join(folder, name);
  for (const key of ["host", "user"]) await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file(key)]);
  const placeholder = await startRelay(0);
  await placeholder.close();
  const { port } = placeholder;
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${file("host")}`,
    `AuthorizedKeysFile ${file("user.pub")}`,
  ];
  writeFileSync(
    file("sshd_config"),
    [...settings, "StrictModes no", "PidFile none", `SetEnv HOME=${folder}`, ""].join("\n"),
  );
  writeFileSync(file("known_hosts"), `[127.0.0.1]:${port} ${readFileSync(file("host.pub"))}`);
  // As root, sshd refuses to start without its privilege separation folder.
  if (process.getuid() === 0) mkdirSync("/run/sshd", { recursive: true });

  const server = spawn(locate("sshd"), ["-D", "-e", "-f", file("sshd_config")], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  await once(server.stderr, "data");
  server.stderr.resume();
  const options = ["-F", "none", "-p", String(port), "-i", file("user"), "-S", file("control"), "-o", "BatchMode=yes"];
  options.push("-o", `UserKnownHostsFile=${file("known_hosts")}`, "-o", "IdentityAgent=none");
  const master = spawn("ssh", [...options, "-M", "-N", "127.0.0.1"], { stdio: "ignore" });
  const close = () => [master, server].map((child) => child.kill());
  const connected = () => run("ssh", [...options, "-O", "check", "127.0.0.1"]).catch(() => false);
  await until(connected, 10_000).catch((error) => close() && Promise.reject(error));
  return {
    run: (command) => run("ssh", [...options, "127.0.0.1", command]),
    stream: (command) =>
      spawn("ssh", [...options, "127.0.0.1", command], { stdio: ["ignore", "pipe", "inherit"] }).stdout,
    close,
  };
}
