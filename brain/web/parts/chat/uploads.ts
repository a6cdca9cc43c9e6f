/**
 * The attachments of the message being written. Each is uploaded at once, so that it survives a reload like the text.
 */
import { useRef, useState } from "preact/hooks";
import type { MessageFile } from "../../../../common/api/views.ts";
import { MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS } from "../../../../common/limits.ts";
import { messageOf, send } from "../../data/api.ts";
import { useKept } from "../../data/kept.ts";
import { fileSize } from "./files.tsx";
import { fitForModel } from "./photo.ts";

export const FILE_LIMITS = `Up to ${MAX_ATTACHMENTS} files of ${fileSize(MAX_ATTACHMENT_BYTES)} each`;

type Attached = MessageFile & { note?: string };

interface Upload {
  file: File;
  cancel: AbortController;
  /** Resolves to the file's id, to "failed", or to undefined if the owner cancelled it. */
  done: Promise<string | undefined>;
}

function base64Of(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(";base64,")[1] ?? "");
    reader.onerror = () => reject(new Error("It can't be read. If it is a folder, pack it into one file first."));
    reader.readAsDataURL(file);
  });
}

async function upload(given: File, signal: AbortSignal): Promise<Attached> {
  const fitted = await fitForModel(given);
  const file = fitted ?? given;
  const { name, size } = file;
  if (size > MAX_ATTACHMENT_BYTES)
    throw new Error(`It has ${fileSize(size)}, and a file may have ${fileSize(MAX_ATTACHMENT_BYTES)}.`);
  const fields = { name, data: await base64Of(file) };
  const { id } = await send<{ id: string }>("/attachments", fields, { signal, silenceMs: 0 });
  if (!fitted) return { id, name, size, note: "the model can't see this image" };
  return { id, name, size, note: file === given ? undefined : `was ${fileSize(given.size)}` };
}

export function useUploads() {
  const [attached, setAttached] = useKept<Attached[]>("main files", []);
  const [uploading, setUploading] = useState<Upload[]>([]);
  const [failures, setFailures] = useState<string[]>([]);
  /** Uploads run one at a time, because a decoded photo takes much of a phone's memory. */
  const queue = useRef<Promise<unknown>>(Promise.resolve());

  function start(file: File): Upload {
    const cancel = new AbortController();
    const done = queue.current
      .then(() => upload(file, cancel.signal))
      .then(
        (uploaded) => {
          setAttached((all) => [...all, uploaded]);
          return uploaded.id;
        },
        (error) => {
          if (cancel.signal.aborted) return undefined;
          setFailures((all) => [...all, `${file.name} wasn't attached. ${messageOf(error)}`]);
          return "failed";
        },
      )
      .finally(() => setUploading((all) => all.filter((other) => other.cancel !== cancel)));
    queue.current = done;
    return { file, cancel, done };
  }

  function add(files: File[]) {
    const room = Math.max(0, MAX_ATTACHMENTS - attached.length - uploading.length);
    const left = files.length - room;
    setFailures(left > 0 ? [`A message takes up to ${MAX_ATTACHMENTS} files, so the last ${left} stayed out.`] : []);
    const started = files.slice(0, room).map(start);
    setUploading((all) => [...all, ...started]);
  }

  /** Waits for the running uploads and returns the ids of all the files, or undefined if one of those uploads fails. */
  async function finish(): Promise<string[] | undefined> {
    const outcomes = await Promise.all(uploading.map(({ done }) => done));
    const ids = [...attached.map(({ id }) => id), ...outcomes.filter((id) => id !== undefined)];
    return outcomes.includes("failed") ? undefined : [...new Set(ids)];
  }

  return {
    finish,
    attached,
    uploading,
    failures,
    add,
    remove: (ids: string[]) => setAttached((all) => all.filter(({ id }) => !ids.includes(id))),
    clearFailures: () => setFailures([]),
  };
}
