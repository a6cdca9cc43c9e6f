import { z } from "zod";

export const ThreadView = z
  .object({
    id: z.string(),
    title: z.string().describe("The start of its first message."),
    folder: z.string().optional().describe("A folder that one of its messages named, while that trigger is kept."),
    heardAt: z.iso.datetime().describe("When it last got a message."),
  })
  .meta({ id: "ThreadView" });
export type ThreadView = z.infer<typeof ThreadView>;
