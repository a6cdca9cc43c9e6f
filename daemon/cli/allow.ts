import { Problem } from "../../common/problem.ts";
import { forgetHostAnswers } from "../approvals/answers.ts";
import { makeStateFolder, statePaths } from "../jobs/state-folder.ts";
import { formatHostRule, type HostRule, matchesHost, parseHostRule } from "../policy/host-rule.ts";
import { readPolicy } from "../policy/policy.ts";
import { draftPolicy } from "../policy/policy-text.ts";
import { openBooks } from "./machine-state.ts";

export function allow(texts: string[]): void {
  const paths = statePaths();
  const addHosts = texts.map(parseHostRule);
  makeStateFolder(paths);
  draftPolicy(paths.policy, { addHosts }).save();
  for (const rule of addHosts)
    console.log(`Jobs may reach ${formatHostRule(rule)}${rule.port ? "" : ", on any port"}.`);
}

export function disallow(text: string): void {
  const paths = statePaths();
  const rule = parseHostRule(text);
  const name = formatHostRule(rule);
  const { journal } = openBooks(paths);
  const before = readPolicy(paths.policy);
  const { policy, save } = draftPolicy(paths.policy, { removeHosts: [rule] });
  const listed = [...policy.hosts, ...policy.publicHosts];
  const wasListed = before !== undefined && before.hosts.length + before.publicHosts.length > listed.length;
  if (wasListed) save();
  const answers = forgetHostAnswers(journal, ({ host, port }) => matchesHost(rule, host ?? "", port ?? 0));

  const overlaps = (other: HostRule) => matchesHost(other, rule.host, rule.port ?? other.port ?? 0);
  const still = [
    ...listed.filter(overlaps).map((other) => `the entry ${formatHostRule(other)}`),
    ...Object.entries(policy.secrets).flatMap(([secret, { hosts }]) =>
      hosts.some(overlaps) ? `the secret ${secret}` : [],
    ),
    ...Object.entries(policy.sshLogins).flatMap(([name, login]) => (overlaps(login) ? `the SSH login ${name}` : [])),
  ];
  if (still.length > 0) {
    throw new Problem(
      `Jobs can still reach ${name}, because of ${still.join(" and ")}.`,
      `Change that in ${paths.policy}.`,
    );
  }
  if (!wasListed && answers === 0) {
    throw new Problem(`${name} wasn't allowed.`, "`farhand-daemon status` lists the hosts that are.");
  }
  console.log(`Jobs must now ask before they reach ${name}. Connections that are already open stay open.`);
}
