/** Where the owner writes. Files can be chosen, photographed, pasted, or dropped anywhere on the page. */
import { useEffect, useRef, useState } from "preact/hooks";
import { post } from "../../data/api.ts";
import { useKept } from "../../data/kept.ts";
import { useAction } from "../actions.tsx";
import { Failure } from "../basics.tsx";
import { fileSize, imageAddress, looksLikeImage } from "./files.tsx";
import { FILE_LIMITS, useUploads } from "./uploads.ts";

const CLIP = "m20 11.5-8.3 8.3a5 5 0 0 1-7-7l8.6-8.7a3.4 3.4 0 0 1 4.8 4.8l-8.6 8.6a1.7 1.7 0 0 1-2.4-2.4l7.9-7.9";
const CAMERA =
  "M3 8a1 1 0 0 1 1-1h3l2-3h6l2 3h3a1 1 0 0 1 1 1v11a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1zM12 9.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7";

export function MessageBox({ onSend }: { onSend(): void }) {
  const [text, setText] = useKept("main message", "");
  const uploads = useUploads();
  const { attached, uploading, failures } = uploads;
  const { isBusy, error, run } = useAction();
  const latest = useRef(uploads);
  latest.current = uploads;
  const isDragging = useDrop((files) => latest.current.add(files));

  async function send() {
    const attachments = await uploads.finish();
    // If an upload failed, don't send the message without its file.
    if (!attachments || (!text.trim() && attachments.length === 0)) return;
    onSend();
    await post("/messages", { text, attachments });
    setText((now) => (now.startsWith(text) ? now.slice(text.length) : now));
    uploads.remove(attachments);
    uploads.clearFailures();
  }
  function submit(event: Event) {
    event.preventDefault();
    void run(send);
  }
  // Enter sends the message, except on touch screens, where there is no Shift+Enter for a new line.
  const sends = ({ key, shiftKey, isComposing }: KeyboardEvent) =>
    key === "Enter" && !shiftKey && !isComposing && !matchMedia("(pointer: coarse)").matches;
  function paste(event: ClipboardEvent) {
    const { files, types } = event.clipboardData ?? new DataTransfer();
    // Spreadsheets and word processors copy a picture along with the text. In that case, paste only the text.
    if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    uploads.add([...files]);
  }
  const hasFiles = attached.length + uploading.length > 0;
  return (
    <form class="message-box" onSubmit={submit}>
      <Failure text={[...failures, error].filter(Boolean).join("\n")} />
      <div class={`message-frame${isDragging ? " takes-drop" : ""}`}>
        {hasFiles && (
          <ul class="attached" aria-label="Attached files">
            {attached.map(({ id, name, size, note }) => (
              <li key={id} class="file-chip">
                {looksLikeImage(name) && <img src={imageAddress(id)} alt="" />}
                <span class="clip">{name}</span>
                <span class="muted">{[fileSize(size), note].filter(Boolean).join(", ")}</span>
                <Remove name={name} remove={() => uploads.remove([id])} />
              </li>
            ))}
            {uploading.map(({ file: { name }, cancel }, index) => (
              <li key={index} class="file-chip">
                <span class="clip">{name}</span>
                <span class="muted">Uploading…</span>
                <Remove name={name} remove={() => cancel.abort()} />
              </li>
            ))}
          </ul>
        )}
        <textarea
          aria-label="Message Farhand"
          placeholder={isDragging ? "Drop to attach" : "Message Farhand"}
          rows={1}
          value={text}
          onInput={({ currentTarget }) => setText(currentTarget.value)}
          onKeyDown={(event) => sends(event) && submit(event)}
          onPaste={paste}
        />
        <div class="row tight">
          <Picker label="Attach files" icon={CLIP} add={uploads.add} />
          <Picker label="Take a photo" icon={CAMERA} add={uploads.add} isCamera />
          <span class="limits grow">{FILE_LIMITS}</span>
          <button type="submit" class="primary" aria-disabled={isBusy}>
            Send
          </button>
        </div>
      </div>
    </form>
  );
}

const Remove = ({ name, remove }: { name: string; remove(): void }) => (
  <button type="button" class="quiet small" aria-label={`Remove ${name}`} onClick={remove}>
    ×
  </button>
);

function Picker(props: { label: string; icon: string; isCamera?: boolean; add(files: File[]): void }) {
  const { label, icon, isCamera, add } = props;
  const input = useRef<HTMLInputElement>(null);
  function take({ currentTarget }: { currentTarget: HTMLInputElement }) {
    add([...(currentTarget.files ?? [])]);
    // Otherwise the same file couldn't be chosen again.
    currentTarget.value = "";
  }
  return (
    <>
      <button
        type="button"
        class={`quiet picker${isCamera ? " camera" : ""}`}
        aria-label={label}
        title={label}
        onClick={() => input.current?.click()}
      >
        <svg viewBox="0 0 24 24" aria-hidden="true">
          <path d={icon} />
        </svg>
      </button>
      <input
        hidden
        type="file"
        ref={input}
        onChange={take}
        {...(isCamera ? { accept: "image/*", capture: "environment" } : { multiple: true })}
      />
    </>
  );
}

/**
 * Accepts files dropped anywhere on the page, since the browser would otherwise open one that misses the box. Returns
 * whether files are being dragged over the page.
 */
function useDrop(add: (files: File[]) => void): boolean {
  const [isDragging, setDragging] = useState(false);
  useEffect(() => {
    const left = new AbortController();
    function handle(event: DragEvent) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(event.type === "dragover");
      if (event.type === "drop") add([...event.dataTransfer.files]);
    }
    for (const type of ["dragover", "dragleave", "drop"] as const)
      addEventListener(type, handle, { signal: left.signal });
    return () => left.abort();
  }, []);
  return isDragging;
}
