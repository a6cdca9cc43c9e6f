import { z } from "zod";
import { DECISIONS } from "./states.ts";

const text = z.string().optional();

export const ApprovalView = z.object({
  id: z.string(),
  job: z.string(),
  machine: z.string(),
  scope: z.string(),
  kind: z.enum(["job", "host"]),
  needs: z
    .array(z.string())
    .describe("unconfined, no-undo, workspaces, macos-trust, profile:NAME and secret:NAME, or host:HOST:PORT."),
  relayable: z.boolean().describe("The machine takes an answer through this API."),
  decision: z.enum(DECISIONS).optional().describe("An answer that is on its way to the machine."),
  askedAt: z.iso.datetime(),
  operation: text,
  folder: text,
  file: text,
  command: text,
  secrets: z.array(z.string()).optional(),
  takesInput: z.boolean().optional(),
  fromOutsider: z.boolean().optional(),
  content: text,
  oldText: text,
  newText: text,
  input: text,
  endsInput: z.boolean().optional(),
});
export type ApprovalView = z.infer<typeof ApprovalView>;
