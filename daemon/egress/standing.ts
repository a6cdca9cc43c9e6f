import type { Target } from "../net/target.ts";
import { matchesHost } from "../policy/host-rule.ts";
import type { Policy } from "../policy/policy.ts";

/** At which addresses the policy lets jobs reach a target. Each level allows everything that the lower ones do. */
export const Standing = {
  /** Only if the owner agrees when asked, and then only at a public address. */
  UNLISTED: 0,
  /** At a public address. */
  PUBLIC: 1,
  /** At any address, because the owner listed this exact name. */
  NAMED: 2,
} as const;
export type Standing = (typeof Standing)[keyof typeof Standing];

export const namedHosts = (policy: Policy) => [
  ...policy.hosts,
  ...Object.values(policy.secrets).flatMap(({ hosts }) => hosts),
  ...Object.values(policy.sshLogins).map(({ host, port }) => ({ host, port })),
];

export function standingOf(policy: Policy, { host, port }: Target): Standing {
  const named = namedHosts(policy).filter((rule) => matchesHost(rule, host, port));
  if (named.some((rule) => !rule.host.includes("*"))) return Standing.NAMED;
  const listed = named.length > 0 || policy.publicHosts.some((rule) => matchesHost(rule, host, port));
  return listed ? Standing.PUBLIC : Standing.UNLISTED;
}
