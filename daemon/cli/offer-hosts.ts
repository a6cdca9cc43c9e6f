import { isIP } from "node:net";
import { createInterface } from "node:readline";
import { visibleLine } from "../../common/visible.ts";
import { formatHostRule, matchesHost } from "../policy/host-rule.ts";
import type { Policy } from "../policy/policy.ts";
import { draftPolicy } from "../policy/policy-text.ts";
import { type LikelyHost, likelyHosts } from "./likely-hosts.ts";

const HTTPS_PORT = 443;

/** At a terminal, asks about each likely host. Otherwise it allows nothing, and prints the commands that would. */
export async function offerHosts(policyPath: string, policy: Policy): Promise<void> {
  const listed = [...policy.hosts, ...policy.publicHosts];
  const offers = likelyHosts(policy.workspaces).filter(
    ({ rule }) => !listed.some((known) => matchesHost(known, rule.host, rule.port ?? HTTPS_PORT)),
  );
  // A repository chooses its own remotes, so a yes here never opens the local network. Only `allow` does that.
  const isName = ({ rule: { host } }: LikelyHost) => !isIP(host) && host !== "localhost";
  const asked = process.stdin.isTTY ? offers.filter(isName) : [];
  const accepted = await askAbout(asked);
  if (accepted.length > 0) {
    draftPolicy(policyPath, { addPublicHosts: accepted.map(({ rule }) => rule) }).save();
    console.log("Allowed. One that is on a private network also needs `farhand-daemon allow HOST`.");
  }
  const rest = offers.filter((offer) => !asked.includes(offer));
  if (rest.length > 0) console.log("Jobs ask before they reach a host. To allow these ahead of time:");
  for (const { rule, source } of rest) {
    // The command stands alone on its line, because it will be pasted and a folder's name may hold anything.
    console.log(`  From ${visibleLine(source)}:\n    farhand-daemon allow ${formatHostRule(rule)}`);
  }
}

async function askAbout(offers: LikelyHost[]): Promise<LikelyHost[]> {
  if (offers.length === 0) return [];
  const terminal = createInterface({ input: process.stdin, terminal: false });
  const lines = terminal[Symbol.asyncIterator]();
  const accepted: LikelyHost[] = [];
  for (const offer of offers) {
    process.stderr.write(`Let jobs reach ${formatHostRule(offer.rule)} (${visibleLine(offer.source)})? [Y/n] `);
    const { done, value } = await lines.next();
    if (done) break;
    if (/^(y|yes)?$/i.test(value.trim())) accepted.push(offer);
  }
  terminal.close();
  return accepted;
}
