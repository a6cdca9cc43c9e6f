/** The fast path: where a trigger goes, decided in code. It is pure, so that a changed rule can be tried on past triggers. */
import { z } from "zod";
import type { Route, Trust } from "../store/tables.ts";

export const MODES = ["explicit", "candidate", "ignore"] as const;

const names = z.array(z.string().min(1).max(300)).max(1000);

/** In the lists, `*` stands for anything, and `*@example.com` for anyone there. */
export const TunableRules = z.strictObject({
  mode: z.enum(MODES),
  groups: names,
  allow: names,
  bots: names,
  strangers: z.enum(["ignore", "candidate"]),
  /** Overrides `mode` for single groups. */
  modes: z.record(z.string(), z.enum(MODES)),
});
export type Rules = z.infer<typeof TunableRules> & { owners: string[] };

/** The facts on which the gate decides. They are stored with the trigger. */
export interface Facts {
  /** A message's sender must be allowed. An event, such as a check's result, comes from the source itself. */
  kind: "message" | "event";
  sender: string;
  /** A repository or a chat. Left out for a private conversation between the sender and the agent. */
  group?: string | undefined;
  isBot?: boolean;
  /** It mentions the agent, or can be meant for nobody else. */
  isAddressed?: boolean;
  /** The trigger matters only to a Worker that is working on its thread. */
  isMinor?: boolean;
  /** If set, the trigger is always ignored, and this is the reason. */
  veto?: string | undefined;
  /** "open" if any task that subscribes to the thread is open, and "ended" if they have all ended. */
  followed?: "open" | "ended" | undefined;
}

export interface Ruling {
  route: Route;
  why: string;
}

export const UNFOLLOWED = "No Worker follows its thread.";

/** The rules for a source where everything comes from the owner. */
export const OWNERS_RULES: Rules = {
  ...{ mode: "explicit", groups: ["*"], modes: {}, allow: [], owners: ["*"], bots: [], strangers: "ignore" },
};

const same = (a: string, b: string) => a.toLowerCase() === b.toLowerCase();

function isListed(list: string[], name: string): boolean {
  return list.some((entry) =>
    entry.startsWith("*") ? name.toLowerCase().endsWith(entry.slice(1).toLowerCase()) : same(entry, name),
  );
}

export const trustOf = ({ owners }: Rules, sender: string): Trust => (isListed(owners, sender) ? "owner" : "outsider");

export const isPersons = ({ kind, isBot, isMinor }: Facts) => kind === "message" && !isBot && !isMinor;

export function judge(rules: Rules, facts: Facts): Ruling {
  const { kind, sender, group, followed } = facts;
  const ignore = (why: string): Ruling => ({ route: "ignored", why });
  if (facts.veto) return ignore(facts.veto);
  if (group !== undefined && !isListed(rules.groups, group)) return ignore(`${group} is not listed.`);
  const mode = Object.entries(rules.modes).find(([name]) => same(name, group ?? ""))?.[1] ?? rules.mode;
  if (mode === "ignore") return ignore("The mode is ignore.");

  if (kind === "message" && facts.isBot && !isListed(rules.bots, sender)) return ignore("The bot is not listed.");
  if (kind === "message" && !facts.isBot && !isListed([...rules.allow, ...rules.owners], sender)) {
    const isCandidate = mode === "candidate" && rules.strangers === "candidate" && !facts.isMinor;
    return isCandidate ? { route: "candidate", why: "A stranger sent it." } : ignore("A stranger sent it.");
  }

  if (followed === "open" || (followed === "ended" && isPersons(facts)))
    return { route: "workers", why: "A task follows its thread." };
  if (facts.isMinor) return ignore(UNFOLLOWED);
  if (facts.isAddressed && (kind === "message" || mode === "explicit"))
    return { route: "router", why: "It is addressed to the agent." };
  if (mode === "candidate") return { route: "candidate", why: "The mode is candidate." };
  return ignore("It isn't addressed to the agent.");
}
