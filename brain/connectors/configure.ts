/** Builds the configured sources. This is the only module that names the individual connectors. */
import type { Style } from "../store/tables.ts";
import type { Split } from "../threads/routers.ts";
import type { ConfiguredSource, Connector } from "./connector.ts";
import { scheduleConnector } from "./schedule/schedule.ts";
import { rulesOf, type SourceSettings } from "./settings.ts";
import { webhookConnector } from "./webhook/webhook.ts";

/**
 * Reads a secret from a variable, and throws if it holds none of that kind. A token must be valid in a header, but a
 * password may be any text.
 */
type SecretIn = (variable: string, table: string, kind: "token" | "password") => string;

export function configureSources(settings: SourceSettings, secretIn: SecretIn): ConfiguredSource[] {
  const { github, slack, feishu, telegram, mail, webhooks, schedules } = settings;
  const allRules = rulesOf(settings);
  const hooks = Object.entries(webhooks).map(([name, table]) => [`webhook.${name}`, table] as const);
  const tables = new Map<string, { routers: Split } | undefined>([
    ...Object.entries({ github, slack, feishu, mail }),
    ...hooks,
  ]);
  const sources: ConfiguredSource[] = [];
  function add(name: string, style: Style, connect: () => Promise<Connector>, hookSecret?: string) {
    const rules = allRules.get(name);
    if (rules) sources.push({ name, style, rules, routers: tables.get(name)?.routers, connect, hookSecret });
  }

  if (github) {
    const credential = github.app_id
      ? secretIn(github.private_key_env, "sources.github", "password")
      : secretIn(github.token_env, "sources.github", "token");
    const secret = github.webhook_secret_env && secretIn(github.webhook_secret_env, "sources.github", "password");
    add(
      "github",
      "letter",
      async () => (await import("./github/github.ts")).githubConnector(github, credential),
      secret,
    );
  }
  if (slack) {
    const bot = secretIn(slack.token_env, "sources.slack", "token");
    const app = secretIn(slack.app_token_env, "sources.slack", "token");
    add("slack", "chat", async () => (await import("./slack/slack.ts")).slackConnector(slack, { bot, app }));
  }
  if (feishu) {
    const secret = secretIn(feishu.secret_env, "sources.feishu", "token");
    add("feishu", "chat", async () => (await import("./feishu/feishu.ts")).feishuConnector(feishu, secret));
  }
  if (telegram) {
    const token = secretIn(telegram.token_env, "sources.telegram", "token");
    add("telegram", "chat", async () => (await import("./telegram/telegram.ts")).telegramConnector(telegram, token));
  }
  if (mail) {
    const secret = secretIn(mail.oauth?.secret_env ?? mail.password_env, "sources.mail", "password");
    add("mail", "letter", async () => (await import("./mail/mail.ts")).mailConnector(mail, secret));
  }
  for (const [name, { secret_env }] of Object.entries(webhooks)) {
    const secret = secretIn(secret_env, `sources.webhooks.${name}`, "password");
    add(`webhook.${name}`, "mute", async () => webhookConnector(name), secret);
  }
  for (const [name, schedule] of Object.entries(schedules))
    add(`schedule.${name}`, "mute", async () => scheduleConnector(name, schedule));
  return sources;
}
