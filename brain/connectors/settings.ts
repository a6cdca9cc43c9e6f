/** The [sources] tables of farhand.toml, and the gate's rules that follow from them. */
import { Cron } from "croner";
import { z } from "zod";
import { MCP_NAME_PATTERN, MCP_NAME_RULE } from "../../common/limits.ts";
import { isLoopback } from "../../common/loopback.ts";
import { MODES, OWNERS_RULES, type Rules } from "../triggers/gate.ts";

const MAX_NAMES = 1000;
const MAX_TABLES = 100;
const MAX_ROUTERS = 100;

const name = z.string().trim().min(1).max(300);
const names = z.array(name).max(MAX_NAMES).default([]);
const variable = (usual: string) => z.string().min(1).default(usual);
const mode = z.enum(MODES).default("explicit");

function secureUrl(protocol: RegExp) {
  return z
    .url({ protocol, abort: true })
    .refine((url) => !url.startsWith("http:") || isLoopback(new URL(url).hostname), "A token is sent only over https")
    .refine((url) => !new URL(url).password, "A password belongs in a variable")
    .transform((url) => url.replace(/\/+$/, ""));
}
const apiUrl = (usual: string) => secureUrl(/^https?$/).default(usual);

/** How many Routers each repository, chat or sender has, or one for each thread. */
const routers = z
  .union(
    [z.literal("thread"), z.int().min(1).max(MAX_ROUTERS)],
    `It must be "thread", or a number from 1 to ${MAX_ROUTERS}`,
  )
  .default(1);

const gated = {
  routers,
  mode,
  modes: z.record(name, z.enum(MODES)).default({}),
  allow: names,
  owners: names.refine((all) => !all.some((owner) => owner.startsWith("*")), "An owner is named in full"),
  bots: names,
  strangers: z.enum(["ignore", "candidate"]).default("ignore"),
};

const GitHub = z.strictObject({
  ...gated,
  api_url: apiUrl("https://api.github.com"),
  token_env: variable("GITHUB_TOKEN"),
  app_id: z
    .union([z.int().positive(), z.string().regex(/^[\w.]+$/)], "It must be the App's ID or client ID")
    .optional(),
  private_key_env: variable("GITHUB_APP_PRIVATE_KEY"),
  webhook_secret_env: z.string().min(1).optional(),
  login: z.string().regex(/^[\w-]+(\[bot\])?$/, "It must be a GitHub account's name, with no @"),
  repositories: z.array(z.string().regex(/^[\w.-]+\/[\w.-]+$/, "It must be OWNER/NAME")).max(MAX_TABLES),
  poll_seconds: z.number().min(0.1).max(3600).optional(),
});
export type GitHubSettings = z.infer<typeof GitHub>;

const Slack = z.strictObject({
  ...gated,
  api_url: apiUrl("https://slack.com/api"),
  token_env: variable("SLACK_BOT_TOKEN"),
  app_token_env: variable("SLACK_APP_TOKEN"),
  channels: names,
});
export type SlackSettings = z.infer<typeof Slack>;

const Feishu = z.strictObject({
  ...gated,
  api_url: apiUrl("https://open.feishu.cn"),
  app_id: z.string().regex(/^cli_[\da-f]{16}$/i, "It must be cli_ and 16 hex digits"),
  secret_env: variable("FEISHU_APP_SECRET"),
  chats: names,
});
export type FeishuSettings = z.infer<typeof Feishu>;

const Telegram = z.strictObject({
  api_url: apiUrl("https://api.telegram.org"),
  token_env: variable("TELEGRAM_BOT_TOKEN"),
  alerts: z.boolean().default(true),
  owners: z
    .array(
      z.coerce.string().regex(/^\d+$/, "It must be an account's number. `farhand source pair telegram` needs none"),
    )
    .max(MAX_NAMES)
    .default([]),
});
export type TelegramSettings = z.infer<typeof Telegram>;

const Mail = z.strictObject({
  ...gated,
  address: z.email().toLowerCase(),
  imap_url: secureUrl(/^imaps?$/),
  smtp_url: secureUrl(/^smtps?$/),
  user: z.string().min(1).optional(),
  password_env: variable("MAIL_PASSWORD"),
  oauth: z
    .strictObject({
      token_url: secureUrl(/^https?$/),
      client_id: name,
      secret_env: variable("MAIL_CLIENT_SECRET"),
      scope: name.default("https://outlook.office365.com/.default"),
    })
    .optional(),
  authenticated_by: name,
});
export type MailSettings = z.infer<typeof Mail>;

/** A2A callers authenticate with the API's tokens, so this source has no gate rules. */
const A2a = z.strictObject({
  name: name.default("Farhand"),
  description: z.string().trim().min(1).max(2000).default("Does coding and shell tasks on its owner's machines."),
});
export type A2aSettings = z.infer<typeof A2a>;

const Webhook = z.strictObject({ secret_env: z.string().min(1), mode, routers, trusted: z.boolean().default(false) });

const Schedule = z
  .strictObject({ cron: z.string(), time_zone: z.string().optional(), text: z.string().trim().min(1).max(10_000) })
  .refine(({ time_zone: timeZone }) => succeeds(() => new Intl.DateTimeFormat("en", { timeZone })), {
    error: "It must be a zone's name, such as Europe/Berlin",
    path: ["time_zone"],
    abort: true,
  })
  .refine(({ cron }) => /^(@\w+|\S+( +\S+){4})$/.test(cron) && succeeds(() => new Cron(cron).nextRun()), {
    error: 'It must be five fields that some day matches, such as "0 9 * * 1-5"',
    path: ["cron"],
  });
export type ScheduleSettings = z.infer<typeof Schedule>;

function succeeds(attempt: () => unknown): boolean {
  try {
    return Boolean(attempt());
  } catch {
    return false;
  }
}

/** Tables whose names the owner chooses. */
export function named<Table extends z.ZodType>(table: Table) {
  return z
    .record(z.string().regex(MCP_NAME_PATTERN), table, {
      error: ({ code }) => (code === "invalid_key" ? `A name is ${MCP_NAME_RULE}` : undefined),
    })
    .refine((all) => Object.keys(all).length <= MAX_TABLES, `There may be ${MAX_TABLES} at most`)
    .default({});
}

export const SourceSettings = z.strictObject({
  github: GitHub.optional(),
  slack: Slack.optional(),
  feishu: Feishu.optional(),
  telegram: Telegram.optional(),
  mail: Mail.optional(),
  a2a: A2a.optional(),
  webhooks: named(Webhook).refine((all) => !("github" in all), "The name github is taken"),
  schedules: named(Schedule),
});
export type SourceSettings = z.infer<typeof SourceSettings>;

/** The gate's rules for each source, by the source's name. */
export function rulesOf(settings: SourceSettings): Map<string, Rules> {
  const { github, slack, feishu, telegram, mail, webhooks, schedules } = settings;
  const all = new Map<string, Rules>();
  if (github) all.set("github", { ...github, groups: github.repositories });
  if (slack) all.set("slack", { ...slack, groups: slack.channels });
  if (feishu) all.set("feishu", { ...feishu, groups: feishu.chats });
  if (telegram) all.set("telegram", { ...OWNERS_RULES, groups: [], owners: telegram.owners });
  if (mail) all.set("mail", { ...mail, groups: [] });
  for (const [name, { mode, trusted }] of Object.entries(webhooks))
    all.set(`webhook.${name}`, { ...OWNERS_RULES, mode, owners: trusted ? ["*"] : [] });
  for (const name of Object.keys(schedules)) all.set(`schedule.${name}`, OWNERS_RULES);
  return all;
}
