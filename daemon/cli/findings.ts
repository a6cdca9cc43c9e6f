/** What `doctor` finds, and how it prints that. */
import { visibleText } from "../../common/visible.ts";

/** A `warn` or a `fail` says what is wrong. A `warn` doesn't keep jobs from running, and a `skip` wasn't tried. */
export type Finding = { state: "ok" | "warn" | "fail" | "skip"; text: string };
export type Findings = Record<string, Finding>;

export const ok = (text: string): Finding => ({ state: "ok", text });
export const warn = (text: string): Finding => ({ state: "warn", text });
export const fail = (text: string): Finding => ({ state: "fail", text });
export const skip = (text: string): Finding => ({ state: "skip", text });

/** Also sets the exit code. */
export function printFindings(findings: Findings, json: boolean | undefined): void {
  const items = Object.entries(findings).map(([check, finding]) => ({ check, ...finding }));
  const lines = items.map(({ check, state, text }) => {
    const label = `${state.padEnd(6)}${check.padEnd(10)}`;
    return label + visibleText(text).replaceAll("\n", `\n${" ".repeat(label.length)}`);
  });
  console.log(json ? JSON.stringify({ items }) : lines.join("\n"));
  if (items.some(({ state }) => state === "fail")) process.exitCode = 1;
}
