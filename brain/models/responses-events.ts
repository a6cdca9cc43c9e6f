/** Fixes the events in other servers' Responses streams that the SDK would fail on. */
import { EventSourceParserStream } from "eventsource-parser/stream";
import { z } from "zod";

const itemEventSchema = z.looseObject({
  type: z.string(),
  output_index: z.number(),
  item_id: z.string().optional(),
  item: z.looseObject({ id: z.string() }).optional(),
});

export function mendedEvents({ body, headers }: Response): Response {
  const ids = new Map<number, string>();
  const mend = new TransformStream<{ data: string }, string>({
    transform({ data }, stream) {
      if (data === "[DONE]") return;
      const event = itemEventSchema.safeParse(JSON.parse(data)).data;
      if (!event) return stream.enqueue(`data: ${data.replaceAll("\n", "\ndata: ")}\n\n`);
      // Farhand shows no citations, and xAI's lack fields that the SDK demands.
      if (event.type === "response.output_text.annotation.added") return;
      // GitHub Copilot gives an item a new id in every event.
      if (event.type === "response.output_item.added" && event.item) ids.set(event.output_index, event.item.id);
      const id = ids.get(event.output_index);
      if (id && event.item) event.item.id = id;
      if (id && event.item_id) event.item_id = id;
      stream.enqueue(`data: ${JSON.stringify(event)}\n\n`);
    },
  });
  const events = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  return new Response(events?.pipeThrough(mend).pipeThrough(new TextEncoderStream()), { headers });
}
