import { z } from "zod";
import { checked, parseJson } from "../../store/checked.ts";
import type { Connector } from "../connector.ts";

const Body = z.object({
  id: z.string().min(1).max(200),
  text: z.string().trim().min(1).max(100_000),
  thread: z
    .string()
    .regex(/^[\w./#@:+=-]{1,200}$/)
    .optional(),
});

export function webhookConnector(name: string): Connector {
  return {
    check: async () => `Its secret is set. It takes POST /v1/hooks/${name}.`,
    async hook(port, body) {
      const { id, text, thread = id } = checked(Body, parseJson(body), "body");
      const sender = `the webhook ${name}`;
      await port.receive({ id, kind: "event", sender, isAddressed: true, thread: `webhook.${name}:${thread}`, text });
    },
  };
}
