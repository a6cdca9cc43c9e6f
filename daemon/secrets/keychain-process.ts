/**
 * A child process that makes keychain calls. They can hang for ever or crash, which must not bring down a keeper's
 * jobs.
 */
import { messageOf } from "../../common/problem.ts";

export type KeychainCall = { service: string; name: string } & (
  | { do: "get" | "delete" }
  | { do: "set"; value: string }
);
export type KeychainAnswer = { value?: string; error?: string };

async function perform(call: KeychainCall): Promise<string | undefined> {
  const { AsyncEntry } = await import("@napi-rs/keyring");
  // The store is named, or the addon would silently fall back to one that a reboot empties.
  const entry = new AsyncEntry(call.service, call.name, { linux: { store: "secret-service" } });
  if (call.do === "get") return (await entry.getPassword()) ?? undefined;
  await (call.do === "set" ? entry.setPassword(call.value) : entry.deleteCredential());
  return undefined;
}

const answer = (message: KeychainAnswer) => process.send?.(message);

process.on("message", (call: KeychainCall) => {
  perform(call).then(
    (value) => answer({ value }),
    (error) => answer({ error: messageOf(error) }),
  );
});
// An ordinary exit would wait for a call that hangs.
process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
