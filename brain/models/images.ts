import type { Db } from "../store/store.ts";
import { type Model, ModelFailure, type ModelRequest } from "./model.ts";

/** The most images sent at once. Each is paid for in every request, and providers limit a request's size. */
const MAX_SHOWN = 4;

/**
 * Loads the bytes of a request's newest images. If the model takes no images or refuses these, it gets a note in their
 * place, so that an image can't wedge a session.
 */
export function showingImages(db: Db, model: Model, takesImages: boolean): Model {
  return async (request, signal, onBlocks) => {
    const all = request.messages.flatMap((message) => (message.role === "user" && message.images) || []);
    if (all.length === 0) return model(request, signal, onBlocks);
    const blind = () => model(withImages(request, new Map(), "Your model can't see it."), signal, onBlocks);
    if (!takesImages) return blind();
    const newest = all.slice(-MAX_SHOWN).map(({ file }) => file);
    const rows = await db.selectFrom("files").select(["id", "bytes"]).where("id", "in", newest).execute();
    const found = new Map(rows.map(({ id, bytes }) => [id, bytes]));
    return model(withImages(request, found, "It is no longer shown."), signal, onBlocks).catch((error) => {
      if (error instanceof ModelFailure && (error.fault === "request" || error.fault === "overflow")) return blind();
      throw error;
    });
  };
}

function withImages(request: ModelRequest, found: Map<string, Uint8Array>, otherwise: string): ModelRequest {
  const messages = request.messages.map((message) => {
    if (message.role !== "user" || !message.images) return message;
    const images = message.images.map((image) => ({ ...image, data: found.get(image.file) }));
    const missing = images.flatMap(({ data }, index) => (data ? [] : `\n[Image ${index + 1}: ${otherwise}]`));
    return { ...message, images, text: message.text + missing.join("") };
  });
  return { ...request, messages };
}
