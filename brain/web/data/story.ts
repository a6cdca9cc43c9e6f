/** A task's story, kept current, and the step that its Worker is writing. */
import { useEffect, useRef, useState } from "preact/hooks";
import type { PartialStep, StoryView } from "../../../common/api/review-views.ts";
import { get } from "./api.ts";
import { refresh, useLoad, watchFeed } from "./live.ts";

/** How long a finished step stays on screen, so that the story has time to load it. */
const LINGER_MS = 1000;

/** Loads a task's story. Each refresh fetches only the new events. */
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

/**
 * The step that the Worker is writing. The brain records it only while a socket asks for it, so there is none while the
 * page is hidden.
 */
export function usePartialStep(id: string, isWorking: boolean): PartialStep | undefined {
  const [step, setStep] = useState<PartialStep>();
  useEffect(() => {
    if (!isWorking) return;
    let unwatch: (() => void) | undefined;
    let timer: number | undefined;
    function clear() {
      clearTimeout(timer);
      setStep(undefined);
    }
    function drop() {
      unwatch?.();
      clear();
    }
    function connect() {
      drop();
      if (document.hidden) return;
      unwatch = watchFeed({ step: id, onLost: clear }, (entry) => {
        if (entry.type !== "step") return;
        clearTimeout(timer);
        if (entry.step) return setStep(entry.step);
        // A step that starts no job adds nothing to the feed.
        refresh();
        timer = window.setTimeout(() => {
          refresh();
          setStep(undefined);
        }, LINGER_MS);
      });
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
