/** A task's story, kept current, and the step that its Worker is writing. */
import { useEffect, useRef, useState } from "preact/hooks";
import type { PartialStep, PartialStepEntry, StoryView } from "../../../common/api/review-views.ts";
import { get } from "./api.ts";
import { refresh, useLoad } from "./live.ts";

const RETRY_MS = 2000;
/** A finished step stays this long, for the story to catch up with it. */
const LINGER_MS = 1000;

/** Each change loads only the events that are new. */
export function useStory(id: string) {
  const wantsEarlier = useRef(false);
  const story = useLoad<StoryView>(id, async (last) => {
    const page = (query: string) => get<StoryView>(`/tasks/${id}/story?${query}`);
    if (!last) return page("");
    let known = last;
    if (wantsEarlier.current) {
      const { items, after, hasEarlier } = await page(`before=${known.after + 1}`);
      known = { ...known, after, hasEarlier, items: [...items, ...known.items] };
      wantsEarlier.current = false;
    }
    do {
      const { items, through, hasLater } = await page(`after=${known.through}`);
      known = { ...known, through, hasLater, items: items.length > 0 ? [...known.items, ...items] : known.items };
    } while (known.hasLater);
    return known;
  });
  async function showEarlier() {
    wantsEarlier.current = true;
  }
  return { story, showEarlier };
}

/** The brain records a step only while a socket asks for it, so there is none while the page is out of sight. */
export function usePartialStep(id: string, isWorking: boolean): PartialStep | undefined {
  const [step, setStep] = useState<PartialStep>();
  useEffect(() => {
    if (!isWorking) return;
    let socket: WebSocket | undefined;
    let timer: number | undefined;
    function drop() {
      clearTimeout(timer);
      if (socket) Object.assign(socket, { onclose: null, onmessage: null }).close();
      setStep(undefined);
    }
    function connect() {
      drop();
      if (document.hidden) return;
      socket = new WebSocket(`${location.origin.replace("http", "ws")}/v1/feed?step=${id}`);
      socket.onclose = () => {
        drop();
        timer = window.setTimeout(connect, RETRY_MS);
      };
      socket.onmessage = ({ data }) => {
        const entry: PartialStepEntry = JSON.parse(data);
        if (entry.type !== "step") return;
        clearTimeout(timer);
        if (entry.step) return setStep(entry.step);
        // A step that starts no job adds nothing to the feed.
        refresh();
        timer = window.setTimeout(() => {
          refresh();
          setStep(undefined);
        }, LINGER_MS);
      };
    }
    connect();
    document.addEventListener("visibilitychange", connect);
    return () => {
      drop();
      document.removeEventListener("visibilitychange", connect);
    };
  }, [id, isWorking]);
  return step;
}
