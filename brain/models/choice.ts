import { z } from "zod";
import { MODEL_APIS } from "./model.ts";

/** A model as it is chosen in the dashboard. With `name`, every role uses that one. */
export const ModelChoice = z.strictObject({
  api: z.enum(MODEL_APIS),
  key: z
    .string()
    .trim()
    .regex(/^[!-~]{1,1000}$/, "must be ASCII text with no spaces")
    .optional(),
  url: z
    .url({ protocol: /^https?$/ })
    .max(1000)
    .optional(),
  name: z.string().trim().min(1).max(200).optional(),
});
export type ModelChoice = z.infer<typeof ModelChoice>;
