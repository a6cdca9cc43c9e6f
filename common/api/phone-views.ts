import { z } from "zod";

export const BrowserView = z
  .object({
    id: z.string(),
    name: z.string().describe("What the browser said that it is, such as Safari on iPhone."),
    isCurrent: z.boolean().describe("It made this request."),
    token: z.string().optional().describe("The named token whose link it came in by."),
    parent: z.string().optional().describe("The browser that signed it in. It is signed out with that one."),
    usedAt: z.iso.datetime().optional(),
    expiresAt: z.iso.datetime(),
    hasPush: z.boolean(),
    pushFailure: z.string().optional().describe("Why its latest notification wasn't sent."),
  })
  .meta({ id: "BrowserView" });
export type BrowserView = z.infer<typeof BrowserView>;

export const Attention = z
  .strictObject({
    page: z.string().max(40).describe("A random name for the tab."),
    view: z.string().max(200).describe("What it shows, such as #/tasks/ID."),
    idleMs: z.int().min(0).describe("How long ago the owner last touched it."),
    isHidden: z.boolean(),
  })
  .meta({ id: "Attention" });
export type Attention = z.infer<typeof Attention>;

/** What the service worker gets, once the browser has decrypted it. */
export interface PushMessage {
  /** Stays the same across retries, so that a duplicate replaces the first notification. */
  tag: string;
  title: string;
  body: string;
  /** What a tap opens, such as `#/tasks/ID`. */
  view: string;
}
