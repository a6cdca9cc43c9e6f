/**
 * If this computer is a machine, its approvals are read and answered locally, with the user's own access to its files.
 * The brain isn't involved, so it can neither answer one nor misreport what is being approved.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { ApprovalView } from "../../../common/api/approval-views.ts";
import { howToAnswer } from "../../../common/approval-advice.ts";
import { describeApproval } from "../../../common/approval-text.ts";
import { farhandHome } from "../../../common/home.ts";
import { needsInWords } from "../../../common/needs.ts";
import { pickId } from "../../../common/pick-id.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { visibleLine, visibleText } from "../../../common/visible.ts";
import { daemonCommand } from "../../server/daemon-command.ts";
import { findBrain } from "../client/connect.ts";

type Waiting = ApprovalView & { isHere: boolean };

const warn = (line: string) => console.error(visibleText(line));

async function waitingHere(): Promise<Omit<ApprovalView, "relayable">[]> {
  if (!existsSync(join(farhandHome(), "policy.toml"))) return [];
  try {
    return JSON.parse(await daemonCommand("approvals", "--json")).items;
  } catch (error) {
    warn(`This computer's own approvals can't be read. ${messageOf(error)}`);
    return [];
  }
}

async function allWaiting(): Promise<Waiting[]> {
  const here = await waitingHere();
  let atBrain: ApprovalView[] = [];
  try {
    atBrain = await findBrain().list<ApprovalView>("/v1/approvals");
  } catch (error) {
    if (here.length === 0) throw error;
    warn(`Only this computer's approvals are known. ${messageOf(error).split("\n")[0]}`);
  }
  const relayable = (id: string) => atBrain.some((item) => item.id === id && item.relayable);
  return [
    ...here.map((item) => ({ ...item, relayable: relayable(item.id), isHere: true })),
    ...atBrain.filter(({ id }) => !here.some((item) => item.id === id)).map((item) => ({ ...item, isHere: false })),
  ].sort((a, b) => a.askedAt.localeCompare(b.askedAt));
}

export async function approvals({ json }: { json?: boolean }): Promise<void> {
  const items = await allWaiting();
  if (json) return console.log(JSON.stringify({ items: items.map(({ isHere: _, ...item }) => item) }));
  const advice = (item: Waiting) =>
    item.decision
      ? `Your answer is on its way to ${item.machine}.`
      : howToAnswer({ ...item, relayable: item.relayable || item.isHere });
  console.log(
    items.map((item) => describeApproval(item, [advice(item)])).join("\n\n") || "Nothing is waiting for approval.",
  );
}

export async function answer(
  given: string | undefined,
  decision: "approve" | "deny",
  { task, always }: { task?: boolean; always?: boolean } = {},
): Promise<void> {
  if (given === "") throw new Problem("The ID is empty.", "Give an ID or its start, or leave the argument out.");
  const fitting = (await allWaiting()).filter(({ id, decision }) => (given ? id.startsWith(given) : !decision));
  const candidates = fitting.map(({ id, machine, needs, command, file }) => ({
    id,
    about: `on ${machine}, to ${needsInWords(needs)}: ${command ?? file ?? ""}`,
  }));
  const id = pickId("approval", given, candidates) ?? given;
  if (id === undefined) throw new Problem("Nothing is waiting for approval.");

  if (fitting[0]?.isHere) {
    const flags = always ? ["--always"] : task ? ["--task"] : [];
    return void process.stdout.write(await daemonCommand(decision, ...flags, "--", id));
  }
  if (always)
    throw new Problem("--always changes a policy, which only its own machine can do.", "Run it there, or use --task.");
  const path = `/v1/approvals/${encodeURIComponent(id)}`;
  const { job, machine, needs } = await findBrain().post<ApprovalView>(path, { decision, task });
  const verdict = `${task ? "the task of " : ""}${job} may${decision === "deny" ? " not" : ""} ${needsInWords(needs)}`;
  console.log(visibleLine(`Telling ${machine}, as soon as it is online, that ${verdict}.`));
}
