import { z } from "zod";
import { DEFAULT_HTTP } from "../../clients/typescript/find-brain.ts";
import { isTimeZone } from "../../common/zoned-time.ts";
import { MODEL_APIS, modelApiSchema } from "../models/model.ts";
import { RIGHTS } from "../watchdog/finding.ts";

/** Every setting, under its name in farhand.toml. docs/configuration.md explains each. */

export interface Definition<Value> {
  env: string;
  schema: z.ZodType<Value>;
  /** Completes "it must be ...". */
  expects: string;
  default?: string | number | boolean;
  /** Never printed, not even in an error. */
  secret?: true;
}

export interface Address {
  host: string;
  port: number;
}

const ADDRESS = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i;

const address = z
  .string()
  .regex(ADDRESS)
  .transform((text): Address => {
    const [, bracketed, host, port] = ADDRESS.exec(text) ?? [];
    return { host: bracketed ?? host ?? "", port: Number(port) };
  })
  .refine(({ port }) => port <= 65535);

export const formatAddress = ({ host, port }: Address) => `${host.includes(":") ? `[${host}]` : host}:${port}`;

const addressOf = (env: string) => ({ env, schema: address, expects: "HOST:PORT, such as 127.0.0.1:7420" });

const httpUrl = z.url({ protocol: /^https?$/ }).transform((text) => text.replace(/\/+$/, ""));
const urlOf = (env: string) => ({ env, schema: httpUrl, expects: "a URL that starts with http:// or https://" });

const fileOf = (env: string) => ({ env, schema: z.string().min(1), expects: "the path of a file" });
const flagOf = (env: string) => ({ env, schema: z.union([z.boolean(), z.stringbool()]), expects: "true or false" });
const nameOf = (env: string) => ({ env, schema: z.string().trim().min(1), expects: "a model's name" });
const apiOf = (env: string) => ({
  env,
  schema: modelApiSchema,
  expects: `one of ${MODEL_APIS.join(", ")}, or a package such as @ai-sdk/mistral`,
});

/** A key or token goes into an HTTP header. */
export const secretOf = (env: string) => ({
  env,
  schema: z
    .string()
    .trim()
    .regex(/^[!-~]+$/),
  expects: "ASCII text with no spaces",
  secret: true as const,
});

const numberOf = (env: string, min: number, max: number) => ({
  env,
  schema: z
    .union([z.number(), z.string().transform(Number)])
    .pipe(Number.isInteger(min) ? z.int().min(min).max(max) : z.number().min(min).max(max)),
  expects: `a ${Number.isInteger(min) ? "whole " : ""}number from ${min} to ${max}`,
});

const contextOf = (env: string) => numberOf(env, 4000, 10_000_000);

const list = z.union([z.array(z.string()), z.string().transform((text) => text.split(","))]);

const namesOf = (env: string) => ({
  env,
  schema: list.pipe(z.array(z.string().trim().min(1)).max(4)),
  expects: "up to four models' names, as a list or with commas between them",
});

export const DEFINITIONS = {
  http: { ...addressOf("FARHAND_HTTP"), default: DEFAULT_HTTP },
  grpc: { ...addressOf("FARHAND_GRPC"), default: "127.0.0.1:7421" },
  public_url: urlOf("FARHAND_PUBLIC_URL"),
  public_grpc: addressOf("FARHAND_PUBLIC_GRPC"),
  preview_url: {
    env: "FARHAND_PREVIEW_URL",
    schema: z
      .string()
      .regex(/^https?:\/\/\*(\.[a-z\d-]+)+(:\d{1,5})?\/?$/i)
      .refine((text) => URL.canParse(text.replace("*", "any"))),
    expects: "a URL whose host starts with a star, such as https://*.preview.example.com",
  },
  "tls.cert": fileOf("FARHAND_TLS_CERT"),
  "tls.key": fileOf("FARHAND_TLS_KEY"),
  database_url: {
    env: "FARHAND_DATABASE_URL",
    schema: z.string().regex(/^postgres(ql)?:\/\//),
    expects: "a URL that starts with postgres://",
    secret: true,
  },
  heartbeat_seconds: { ...numberOf("FARHAND_HEARTBEAT_SECONDS", 0.2, 60), default: 10 },
  time_zone: {
    env: "FARHAND_TIME_ZONE",
    schema: z.string().trim().refine(isTimeZone),
    expects: "a time zone's name, such as America/Los_Angeles",
  },
  url: urlOf("FARHAND_URL"),
  token: secretOf("FARHAND_TOKEN"),
  allow_http: { ...flagOf("FARHAND_ALLOW_HTTP"), default: false },

  "model.api": apiOf("FARHAND_MODEL_API"),
  "model.url": urlOf("FARHAND_MODEL_URL"),
  "model.key": secretOf("FARHAND_MODEL_KEY"),
  "model.idle_seconds": { ...numberOf("FARHAND_MODEL_IDLE_SECONDS", 0.2, 3600), default: 240 },
  "model.max_output": numberOf("FARHAND_MODEL_MAX_OUTPUT", 16, 1_000_000),
  "model.context": { ...contextOf("FARHAND_MODEL_CONTEXT"), default: 128_000 },
  "model.images": flagOf("FARHAND_MODEL_IMAGES"),
  "model.calls_at_once": { ...numberOf("FARHAND_MODEL_CALLS_AT_ONCE", 1, 10_000), default: 16 },
  "router.fallback": namesOf("FARHAND_ROUTER_FALLBACK"),
  "router.context": contextOf("FARHAND_ROUTER_CONTEXT"),
  "router.model": nameOf("FARHAND_ROUTER_MODEL"),
  "router.api": apiOf("FARHAND_ROUTER_API"),
  "router.url": urlOf("FARHAND_ROUTER_URL"),
  "router.key": secretOf("FARHAND_ROUTER_KEY"),
  "worker.fallback": namesOf("FARHAND_WORKER_FALLBACK"),
  "worker.context": contextOf("FARHAND_WORKER_CONTEXT"),
  "worker.model": nameOf("FARHAND_WORKER_MODEL"),
  "worker.api": apiOf("FARHAND_WORKER_API"),
  "worker.url": urlOf("FARHAND_WORKER_URL"),
  "worker.key": secretOf("FARHAND_WORKER_KEY"),
  "watchdog.fallback": namesOf("FARHAND_WATCHDOG_FALLBACK"),
  "watchdog.context": { ...contextOf("FARHAND_WATCHDOG_CONTEXT"), default: 32_000 },
  "watchdog.model": nameOf("FARHAND_WATCHDOG_MODEL"),
  "watchdog.api": apiOf("FARHAND_WATCHDOG_API"),
  "watchdog.url": urlOf("FARHAND_WATCHDOG_URL"),
  "watchdog.key": secretOf("FARHAND_WATCHDOG_KEY"),

  "watchdog.interval": { ...numberOf("FARHAND_WATCHDOG_INTERVAL", 0.1, 86_400), default: 60 },
  "watchdog.webhook": { ...urlOf("FARHAND_WATCHDOG_WEBHOOK"), schema: z.url({ protocol: /^https?$/ }), secret: true },
  "watchdog.command": {
    env: "FARHAND_WATCHDOG_COMMAND",
    schema: z.string().trim().min(1),
    expects: "a shell line",
    secret: true,
  },
  "watchdog.rights": {
    env: "FARHAND_WATCHDOG_RIGHTS",
    schema: list.pipe(z.array(z.string().trim().pipe(z.enum(RIGHTS)))),
    expects: `some of ${RIGHTS.join(", ")}`,
    default: "notify,wake,nudge,pause_runaway",
  },
  "watchdog.offline_hours": { ...numberOf("FARHAND_WATCHDOG_OFFLINE_HOURS", 0.0001, 8760), default: 24 },
  "watchdog.least_free_mb": { ...numberOf("FARHAND_WATCHDOG_LEAST_FREE_MB", 0, 1e12), default: 500 },

  "push.contact": {
    env: "FARHAND_PUSH_CONTACT",
    schema: z
      .string()
      .regex(/^(mailto:\S+@\S+|https:\/\/\S+)$/)
      .max(200),
    expects: "a mailto: or https:// address",
  },
  "push.services": {
    env: "FARHAND_PUSH_SERVICES",
    schema: list.pipe(z.array(httpUrl.transform((url) => new URL(url).origin)).max(20)),
    expects: "up to 20 origins, such as https://push.example.com",
  },

  "tasks.at_once": { ...numberOf("FARHAND_TASKS_AT_ONCE", 1, 1000), default: 8 },
  "tasks.max_steps": { ...numberOf("FARHAND_TASKS_MAX_STEPS", 1, 100_000), default: 200 },

  "triggers.policy": {
    env: "FARHAND_TRIGGERS_POLICY",
    schema: z.string().trim().min(1).max(10_000),
    expects: "a text of up to 10,000 characters",
    default: "Stay quiet, unless it is plain that you can help and that help is wanted.",
  },
  "triggers.batch_seconds": { ...numberOf("FARHAND_TRIGGERS_BATCH_SECONDS", 0, 86_400), default: 10 },

  "budget.task_usd": { ...numberOf("FARHAND_BUDGET_TASK_USD", 0.0001, 1_000_000), default: 5 },
  "budget.day_usd": { ...numberOf("FARHAND_BUDGET_DAY_USD", 0.0001, 1_000_000), default: 20 },
  "budget.task_tokens": { ...numberOf("FARHAND_BUDGET_TASK_TOKENS", 1, 1e12), default: 5_000_000 },
  "budget.day_tokens": { ...numberOf("FARHAND_BUDGET_DAY_TOKENS", 1, 1e12), default: 20_000_000 },
  "retention.log_days": { ...numberOf("FARHAND_RETENTION_LOG_DAYS", 0, 36_500), default: 90 },
  "retention.history_days": { ...numberOf("FARHAND_RETENTION_HISTORY_DAYS", 0, 36_500), default: 730 },
} satisfies Record<string, Definition<unknown>>;

type Definitions = typeof DEFINITIONS;
export type SettingName = keyof Definitions;

export type Values = {
  [Name in SettingName]:
    | z.output<Definitions[Name]["schema"]>
    | (Definitions[Name] extends { default: unknown } ? never : undefined);
};
