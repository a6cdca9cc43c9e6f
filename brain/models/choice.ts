import { z } from "zod";
import { ROLE_NAMES } from "../store/tables.ts";
import { MODEL_APIS } from "./model.ts";

/**
 * The model that the owner chose for a role. Without `api`, it amends the role's current model. It can't name a
 * provider package, because that would load code.
 */
export const ModelChoice = z.strictObject({
  api: z.enum(MODEL_APIS).optional(),
  key: z
    .string()
    .trim()
    .regex(/^[!-~]{1,1000}$/, "must be ASCII text with no spaces")
    .optional(),
  url: z
    .url({ protocol: /^https?$/, error: "must start with http:// or https://" })
    .max(1000)
    .optional(),
  name: z.string().trim().min(1).max(200).optional(),
});
export type ModelChoice = z.infer<typeof ModelChoice>;

export const ModelChange = ModelChoice.extend({
  role: z.enum(ROLE_NAMES).optional().describe("Left out: the Router and Workers. The Watchdog follows the Router."),
});
export type ModelChange = z.infer<typeof ModelChange>;
