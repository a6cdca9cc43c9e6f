/** The other agents that the owner has listed, as [agents.NAME]. */
import { z } from "zod";
import { isLoopback } from "../../../common/loopback.ts";

export const AgentSettings = z
  .strictObject({
    url: z
      .url({ protocol: /^https?$/, abort: true })
      .refine((url) => !new URL(url).username && !new URL(url).password, "A password belongs in a variable"),
    token_env: z.string().min(1).optional(),
    description: z.string().trim().max(300).optional(),
  })
  .refine(
    ({ url, token_env }) => !token_env || new URL(url).protocol === "https:" || isLoopback(new URL(url).hostname),
    "A token is sent only over https",
  );

export interface RemoteAgent {
  url: string;
  token: string | undefined;
}

export type RemoteAgents = Map<string, RemoteAgent>;
