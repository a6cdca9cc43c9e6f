import type { MachineInfo } from "../../../common/gen/farhand/v1/link_pb.ts";
import { visibleLine } from "../../../common/visible.ts";

const MAX_SECRETS_LENGTH = 300;
const MAX_SYSTEM_LENGTH = 100;

/** The limits of each sandbox, which a Worker would otherwise learn by failing. On macOS, tasks share the loopback. */
const PRIVATE: Record<string, string> = {
  bubblewrap: "/tmp and localhost are this task's alone; the owner opens your servers with Preview; ",
  seatbelt: "use $TMPDIR, not /tmp; a server needs its port in `ports`; tools are BSD's and bash may be 3.2; ",
};

const IN_GIT_BASH = "`sed -i` needs `-b` to keep CRLF; write a Windows program's /flag as //flag. ";

/**
 * Briefly describes the machine and what it lets a Worker do. If the list of secrets is too long, their hosts are left
 * out first, and then their names.
 */
export function limitsFact({ sandbox, allowsUnconfined, secrets, system, arch, shell }: MachineInfo): string {
  const runs = shell && `${visibleLine(`${system} ${arch}, ${shell}`).slice(0, MAX_SYSTEM_LENGTH)}. `;
  const unconfined = allowsUnconfined ? "No sandbox" : "No sandbox; each job waits for the owner's approval";
  const confinement =
    sandbox === "none"
      ? unconfined
      : `Commands are sandboxed: ${PRIVATE[sandbox] ?? ""}~ has none of the owner's dotfiles; new hosts wait for the owner's approval`;
  const withHosts = secrets
    .map(({ name, hosts }) => (hosts.length > 0 ? `${name} (${hosts.join(" ")})` : name))
    .join(", ");
  const names = secrets.map(({ name }) => name).join(", ");
  const fewer =
    names.length > MAX_SECRETS_LENGTH
      ? `${names.slice(0, names.lastIndexOf(", ", MAX_SECRETS_LENGTH))} and more`
      : names;
  return `${runs}${shell === "Git Bash" ? IN_GIT_BASH : ""}${confinement}. Secrets: ${(withHosts.length > MAX_SECRETS_LENGTH ? fewer : withHosts) || "none"}`;
}
