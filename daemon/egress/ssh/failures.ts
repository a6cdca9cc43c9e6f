/**
 * Explains failures of ssh or of signing that never reached the agent. It finds them in a job's output, and returns the
 * cause and the remedy.
 */
import type { Policy } from "../../policy/policy.ts";

const UNREACHED = /^ssh: (?:Could not resolve hostname|connect to host) ([\w.:-]*\w)/m;
const UNKNOWN_SERVER = /^Host key verification failed/m;
const NOT_ACCEPTED = /: Permission denied \(\S*publickey/;
const UNSIGNED =
  /gpg failed to sign|unable to sign the tag|user\.signingKey (or \S+ )?needs to be|Couldn't load public key|(verified|signed) (signatures|commits)|commit must be signed/i;

export function sshFailuresIn(
  { lastOutput: output, failed }: { lastOutput: string; failed: boolean },
  { sshLogins, signing }: Policy,
  isOwners: boolean,
): string[] {
  const host = UNREACHED.exec(output)?.[1];
  const loginFailed = host !== undefined || UNKNOWN_SERVER.test(output) || NOT_ACCEPTED.test(output);
  const isUnsigned = failed && UNSIGNED.test(output);
  if (!isOwners) {
    const reason =
      "Work that rests on an outsider's word never gets the owner's SSH keys, to log in or to sign. " +
      "Use HTTPS with a secret, or leave the commits for the owner to review.";
    return loginFailed || isUnsigned ? [reason] : [];
  }
  if (isUnsigned && !signing) {
    return [
      "Jobs can't reach the owner's signing key, so their commits are unsigned. " +
        "The machine's owner can let them sign with an SSH key: `farhand-daemon ssh sign`.",
    ];
  }
  if (!loginFailed) return [];
  const names = Object.keys(sshLogins);
  const allow = `\`farhand-daemon ssh allow USER@${host ?? "HOST"}\``;
  if (names.length === 0)
    return [
      `Jobs have no SSH login on this machine. Its owner can give them one with ${allow}. Or use HTTPS with a secret.`,
    ];
  const cause =
    host !== undefined
      ? `SSH works only through git or $GIT_SSH_COMMAND, and only for ${names.join(", ")}.`
      : UNKNOWN_SERVER.test(output)
        ? "The SSH server's key is not the one that the owner knew when they allowed it, so nothing was sent. They should find out why."
        : `The SSH server accepted none of the keys that are allowed for that login. The logins are ${names.join(", ")}.`;
  return [`${cause} The machine's owner can add or renew a login with ${allow}.`];
}
