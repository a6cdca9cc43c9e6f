import { z } from "zod";

export const LinkView = z.object({ url: z.string(), expiresAt: z.iso.datetime() });
export type LinkView = z.infer<typeof LinkView>;

export const ModelView = z.object({ configured: z.boolean() });
export type ModelView = z.infer<typeof ModelView>;
