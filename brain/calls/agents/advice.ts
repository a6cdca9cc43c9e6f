/** What the owner can do about an agent that has no key. */
import type { Preset } from "../../tasks/presets.ts";

const PROVIDERS = [
  { agent: /claude/i, secret: "ANTHROPIC_API_KEY", host: "api.anthropic.com" },
  { agent: /codex/i, secret: "OPENAI_API_KEY", host: "api.openai.com" },
  { agent: /gemini/i, secret: "GEMINI_API_KEY", host: "generativelanguage.googleapis.com" },
];

export function keyAdvice({ agent = "", secrets = [], auth }: Preset, authMethods: string[] = []): string {
  const known = PROVIDERS.find((provider) => provider.agent.test(agent));
  const usual = known?.secret ?? "NAME";
  const secret = secrets.includes(usual) ? usual : (secrets[0] ?? usual);
  const command = `farhand-daemon secret set ${secret} --host ${known?.host ?? "HOST"}`;
  return [
    `It can't use your own sign-in, which the sandbox hides. On its machine, run \`${command}\`, which also allows that host.`,
    secrets.includes(secret)
      ? "Then send the task back."
      : `Then add \`secrets = ["${secret}"]\` to the preset, and start a new task.`,
    !auth &&
      authMethods.length > 0 &&
      `If it has its key already, set the preset's \`auth\` to one of: ${authMethods.join(", ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}
