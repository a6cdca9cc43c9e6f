/**
 * Since macOS 15, a program needs permission to reach the local network. Programs started from Terminal have it, but a
 * launchd agent doesn't. So pairing can work and the service then fail. The only sign is EHOSTUNREACH.
 */
import { codeOf } from "../../common/problem.ts";

/** A clause to add to the cause of a failed connection. It is empty unless that permission may be the cause. */
export function localNetworkAdvice(error: unknown): string {
  // Node gives one error for each address of a name.
  const errors: unknown[] = error instanceof AggregateError ? error.errors : [error];
  if (process.platform !== "darwin" || !errors.some((each) => codeOf(each) === "EHOSTUNREACH")) return "";
  return (
    ". If it is on your local network, macOS may be keeping the service from it: turn on node or farhand-daemon in " +
    "System Settings > Privacy & Security > Local Network, and run `farhand-daemon restart`. If neither is listed, " +
    "use a VPN's address for it, or `farhand-daemon run` in Terminal"
  );
}
