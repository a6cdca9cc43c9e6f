/** Makes a phone's photo into an image that a model can take. */
import { MAX_IMAGE_BYTES } from "../../../../common/limits.ts";

const MODEL_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/** Anthropic refuses a longer side. */
const MAX_SIDE = 8000;
/** Models scale anything larger down themselves. */
const MAX_PIXELS = 5_000_000;
const MAX_DECODED_BYTES = 100 * 1024 * 1024;
const QUALITIES = [0.9, 0.7, 0.4];

/**
 * Returns the file unchanged if a model accepts it as it is, or if it isn't a photo. Otherwise returns a smaller,
 * upright JPEG, or undefined if this browser can't make one.
 */
export async function fitForModel(file: File): Promise<File | undefined> {
  if (!file.type.startsWith("image/") || file.type === "image/svg+xml") return file;
  const fits = MODEL_TYPES.includes(file.type) && file.size <= MAX_IMAGE_BYTES;
  // A GIF would lose its animation.
  const mayDecode = file.type !== "image/gif" && file.size <= MAX_DECODED_BYTES;
  const image = mayDecode ? await createImageBitmap(file).catch(() => undefined) : undefined;
  if (!image) return fits ? file : undefined;
  try {
    if (fits && Math.max(image.width, image.height) <= MAX_SIDE) return file;
    const jpeg = await smallerJpeg(image);
    return jpeg && new File([jpeg], `${file.name.replace(/\.\w+$/, "")}.jpg`, { type: jpeg.type });
  } finally {
    image.close();
  }
}

async function smallerJpeg(image: ImageBitmap): Promise<Blob | undefined> {
  const { width, height } = image;
  const scale = Math.min(1, Math.sqrt(MAX_PIXELS / (width * height)), MAX_SIDE / Math.max(width, height));
  const scaled = (side: number) => Math.max(1, Math.floor(side * scale));
  const canvas = new OffscreenCanvas(scaled(width), scaled(height));
  const context = canvas.getContext("2d");
  if (!context) return undefined;
  // A JPEG has no transparency, which would otherwise come out black.
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  for (const quality of QUALITIES) {
    const jpeg = await canvas.convertToBlob({ type: "image/jpeg", quality });
    if (jpeg.size <= MAX_IMAGE_BYTES) return jpeg;
  }
  return undefined;
}
