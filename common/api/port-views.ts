import { z } from "zod";

export const PortsView = z
  .object({
    items: z.array(
      z.object({
        port: z.int(),
        job: z.string().describe("The command that listens."),
        refusal: z.string().optional().describe("Why the machine won't connect to it."),
      }),
    ),
    problem: z.string().optional().describe("Why the machine can't say."),
    lasting: z.boolean().optional().describe("The problem won't pass by itself."),
    canPreview: z.boolean().describe("False if a browser at this address would need FARHAND_PREVIEW_URL."),
    servesUntil: z.iso.datetime().optional().describe("When the servers that the ended task left running are stopped."),
  })
  .meta({ id: "PortsView" });
export type PortsView = z.infer<typeof PortsView>;
