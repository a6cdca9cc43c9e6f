/** A real gnome-keyring on a bus of its own, which can start no other service. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { until } from "./programs.ts";

const SERVICE = "org.freedesktop.secrets";

/** `env` leads programs to the bus. There is no keyring on it until `unlock`. */
export async function startBus() {
  const folder = mkdtempSync(join(tmpdir(), "farhand-bus-"));
  const env = { DBUS_SESSION_BUS_ADDRESS: `unix:path=${folder}/bus`, XDG_RUNTIME_DIR: folder };
  const options = { env: { ...env, PATH: process.env.PATH, HOME: folder } };
  const policy =
    '<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>';
  const config = join(folder, "bus.conf");
  writeFileSync(
    config,
    `<busconfig><type>session</type><listen>${env.DBUS_SESSION_BUS_ADDRESS}</listen>${policy}</busconfig>`,
  );
  const bus = spawn("dbus-daemon", ["--nofork", "--print-address", `--config-file=${config}`], options);
  let keyring;
  const end = (child) => child?.kill("SIGKILL") && once(child, "exit");
  onTestFinished(async () => {
    await Promise.all([end(keyring), end(bus)]);
    rmSync(folder, { recursive: true, force: true });
  });
  await once(bus.stdout, "data");

  const call = (service, ...args) =>
    `${execFileSync("dbus-send", ["--session", "--print-reply", `--dest=${service}`, ...args], options)}`;
  const isServed = () =>
    call("org.freedesktop.DBus", "/", "org.freedesktop.DBus.NameHasOwner", `string:${SERVICE}`).includes("true");
  return {
    env,
    /** Starts the keyring afresh with its password, keeping what it holds. */
    async unlock() {
      await end(keyring);
      await until(() => !isServed());
      keyring = spawn("gnome-keyring-daemon", ["--foreground", "--unlock", "--components=secrets"], options);
      keyring.stdin.end("test password");
      await until(isServed);
    },
    lock: () =>
      call(
        SERVICE,
        "/org/freedesktop/secrets",
        "org.freedesktop.Secret.Service.Lock",
        "array:objpath:/org/freedesktop/secrets/collection/login",
      ),
    freeze: () => keyring.kill("SIGSTOP"),
    /** How many entries it holds. */
    size: () =>
      call(
        SERVICE,
        "/org/freedesktop/secrets",
        "org.freedesktop.Secret.Service.SearchItems",
        "dict:string:string:",
      ).split("object path").length - 1,
  };
}
