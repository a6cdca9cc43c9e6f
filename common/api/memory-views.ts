import { z } from "zod";

export const NoteView = z
  .object({
    id: z.string(),
    text: z.string(),
    author: z.enum(["owner", "router", "worker"]),
    state: z.enum(["active", "proposed"]).describe("No model is shown a proposed note."),
    shared: z.boolean().describe("Routers and Workers whose words outsiders read are shown it too."),
    createdAt: z.iso.datetime(),
  })
  .meta({ id: "NoteView" });
export type NoteView = z.infer<typeof NoteView>;

export const MemoryView = z
  .object({
    kind: z.enum(["task", "message"]),
    id: z.string().describe("The task's, or the thread's."),
    at: z.iso.datetime(),
    about: z.string(),
    snippet: z.string(),
  })
  .meta({ id: "MemoryView" });
export type MemoryView = z.infer<typeof MemoryView>;
