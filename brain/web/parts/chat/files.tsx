/** A message's files. Images are shown inline. Other files can only be downloaded. */
import { useState } from "preact/hooks";
import type { MessageFile } from "../../../../common/api/views.ts";
import { visibleLine } from "../../../../common/visible.ts";

export function fileSize(bytes: number): string {
  if (bytes < 1024) return `${bytes} bytes`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${Math.ceil((bytes * 10) / 2 ** 20) / 10} MiB`;
}

/** The name only decides whether to try showing an image. The brain checks the file's bytes before it serves one. */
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
