import { z } from "zod";

export const LinkView = z.object({ url: z.string(), expiresAt: z.iso.datetime() }).meta({ id: "LinkView" });
export type LinkView = z.infer<typeof LinkView>;

const role = z.enum(["router", "worker", "watchdog"]);
const place = z.string().optional();

const RoleModel = z
  .object({
    role,
    name: z.string(),
    api: z.string(),
    url: z.string().optional(),
    hasKey: z.boolean(),
    from: z
      .object({ api: place, url: place, key: place, name: place })
      .describe("A variable, a line of farhand.toml or the saved choice. Left out for a default."),
    price: z.enum(["table", "file"]).optional().describe("Where its price comes from. Left out if it has none."),
    fallbacks: z.array(z.string()),
  })
  .meta({ id: "RoleModel" });

export const ModelView = z
  .object({
    configured: z.boolean(),
    items: z.array(RoleModel),
    saved: z
      .enum(["alone", "overriding", "overridden"])
      .optional()
      .describe("How the saved choice, if there is one, stands to the models in the settings."),
    warning: z.string().optional().describe("After a change: what was amiss in its trial."),
    problem: z.string().optional().describe("What to do, when no model is configured."),
  })
  .meta({ id: "ModelView" });
export type ModelView = z.infer<typeof ModelView>;

export const TrialView = z
  .object({
    role,
    name: z.string(),
    ok: z.boolean(),
    detail: z.string(),
    warning: z.string().optional(),
  })
  .meta({ id: "ModelTrialView" });
export type TrialView = z.infer<typeof TrialView>;
