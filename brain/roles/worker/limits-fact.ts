import type { MachineInfo } from "../../../common/gen/farhand/v1/link_pb.ts";

const MAX_SECRETS_LENGTH = 300;

/** What the machine lets a Worker do, in few words. With many secrets, their hosts go first and then their names. */
export function limitsFact({ sandbox, allowsUnconfined, secrets }: MachineInfo): string {
  const unconfined = allowsUnconfined ? "No sandbox" : "No sandbox; each job waits for the owner's approval";
  const confinement =
    sandbox === "none" ? unconfined : "Commands are sandboxed; new hosts wait for the owner's approval";
  const withHosts = secrets
    .map(({ name, hosts }) => (hosts.length > 0 ? `${name} (${hosts.join(" ")})` : name))
    .join(", ");
  const names = secrets.map(({ name }) => name).join(", ");
  const fewer =
    names.length > MAX_SECRETS_LENGTH
      ? `${names.slice(0, names.lastIndexOf(", ", MAX_SECRETS_LENGTH))} and more`
      : names;
  return `${confinement}. Secrets: ${(withHosts.length > MAX_SECRETS_LENGTH ? fewer : withHosts) || "none"}`;
}
