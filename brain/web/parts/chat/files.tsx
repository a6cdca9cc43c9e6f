/** A message's files. An image is shown, and anything else is only ever downloaded. */
import { useState } from "preact/hooks";
import type { MessageFile } from "../../../../common/api/views.ts";
import { visibleLine } from "../../../../common/visible.ts";

export function fileSize(bytes: number): string {
  if (bytes < 1024) return `${bytes} bytes`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${Math.ceil((bytes * 10) / 2 ** 20) / 10} MiB`;
}

/** The name only says whether to try. The brain serves an image by its bytes. */
export const looksLikeImage = (name: string) => /\.(png|jpe?g|gif|webp)$/i.test(name);

export const imageAddress = (id: string) => `/v1/files/${id}?view=true`;

export function SharedFile({ file: { id, name, size } }: { file: MessageFile }) {
  const [isImage, setImage] = useState(looksLikeImage(name));
  const label = visibleLine(name);
  return (
    <div class="shared-file">
      {isImage && (
        <a href={imageAddress(id)} target="_blank" rel="noopener noreferrer">
          <img src={imageAddress(id)} alt={`${label}, at full size`} loading="lazy" onError={() => setImage(false)} />
        </a>
      )}
      <a class="file-chip" href={`/v1/files/${id}`} download={name}>
        <span class="unseen">Download </span>
        <span class="clip">{label}</span>
        <span class="muted">{fileSize(size)}</span>
        <span aria-hidden="true">↓</span>
      </a>
    </div>
  );
}
