/** A secret's rule, from the options of `secret set` and `secret import`, and back into words. */
import { METHODS } from "node:http";
import { Problem } from "../../common/problem.ts";
import { isLoopback } from "../net/address.ts";
import { formatHostRule, parseHostRule } from "../policy/host-rule.ts";
import type { SecretRule } from "../policy/policy.ts";

export interface RuleOptions {
  host?: string[];
  store?: SecretRule["store"];
  method?: string[];
  path?: string[];
  approval?: boolean;
  outsiders?: boolean;
  exposed?: boolean;
}

/**
 * Options replace the whole of an existing rule, except its store. With no options, or only `outsiders`, the rest of
 * the rule is kept.
 */
export function ruleFrom(name: string, options: RuleOptions, existing: SecretRule | undefined): SecretRule {
  const { host = [], method = [], path: paths = [], approval = false, outsiders, exposed = false } = options;
  const store = options.store ?? existing?.store ?? "keychain";
  const methods = method.map((each) => each.toUpperCase());
  const limited = methods.length + paths.length > 0;
  if (existing && host.length === 0 && !limited && !approval && !exposed)
    return { ...existing, store, outsiders: outsiders ?? existing.outsiders };

  if (host.length === 0 && !exposed) {
    throw new Problem(
      `Say which hosts may get ${name}.`,
      "Add --host HOST, such as --host api.github.com. For a secret that HTTP can't carry, add --exposed instead.",
    );
  }
  if (exposed && limited) {
    throw new Problem(
      "A job holds an exposed secret itself, so --method and --path can't limit it.",
      "Leave them out.",
    );
  }
  const oddMethod = methods.find((each) => !METHODS.includes(each));
  if (oddMethod !== undefined)
    throw new Problem(`"${oddMethod}" is not an HTTP method.`, "Give one --method for each, such as GET.");
  const oddPath = paths.find((each) => !/^\/[^?#]*$/.test(each));
  if (oddPath !== undefined) {
    throw new Problem(`"${oddPath}" is not a path.`, 'Start it with "/" and leave out any query, as in /repos/acme.');
  }
  return { hosts: host.map(parseHostRule), store, methods, paths, approval, outsiders: outsiders ?? "ask", exposed };
}

export function describeLimits({ methods, paths, approval, outsiders, exposed }: Omit<SecretRule, "hosts">): string {
  return [
    exposed && "exposed",
    methods.length > 0 && `only ${methods.join(", ")}`,
    paths.length > 0 && `only under ${paths.join(", ")}`,
    (approval || exposed) && "each job needs approval",
    outsiders === true && "also for outsiders",
    outsiders === false && "not for outsiders",
  ]
    .filter(Boolean)
    .join("; ");
}

export function warningsAbout(name: string, rule: SecretRule): string[] {
  if (rule.exposed) {
    return [
      `a job that you approve gets the value of ${name}. Masking it in the output stops accidents, not a hostile command.`,
    ];
  }
  return rule.hosts.flatMap((host) => {
    const written = formatHostRule(host);
    if (host.host.startsWith("*")) return `${name} goes to anyone who can get a name under ${written}.`;
    const everyPort = isLoopback(host.host) && host.port === undefined;
    return everyPort
      ? `${name} goes to any program that listens on ${written}. Name its port: --host ${written}:PORT.`
      : [];
  });
}
