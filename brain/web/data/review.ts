/** Loads a task's changes. Each request runs a job on the task's machine, so none is repeated automatically. */
import { useState } from "preact/hooks";
import type { ReviewView } from "../../../common/api/review-views.ts";
import { messageOf, post } from "./api.ts";
import { useLoad } from "./live.ts";

/** Identifies which changes a part of the page shows. */
export interface Source {
  task: string;
  commit: string;
  reviewed?: string | undefined;
}

export const askReview = ({ task, ...source }: Source, fields: { path?: string; skip: number }) =>
  post<ReviewView>(`/tasks/${task}/review`, { ...source, ...fields });

async function loadEveryFile(source: Source): Promise<ReviewView> {
  const review = await askReview(source, { skip: 0 });
  while (review.files.length < review.fileCount) {
    const { files } = await askReview({ ...source, reviewed: review.version }, { skip: review.files.length });
    if (files.length === 0) throw new Error("The files changed while they were being listed.");
    review.files = review.files.concat(files);
  }
  return review;
}

/** Loads again when `key` changes. With no source it loads nothing. */
export function useReview(source: Source | undefined, key = "") {
  const [tries, setTries] = useState(0);
  // Failures are returned, not thrown. Otherwise the failed job's feed entry would trigger a retry, and so a new job.
  const { value } = useLoad<{ review?: ReviewView; error?: string }>(
    JSON.stringify([source, key, tries]),
    async () =>
      source
        ? loadEveryFile(source).then(
            (review) => ({ review }),
            (error) => ({ error: messageOf(error) }),
          )
        : {},
    false,
  );
  return { ...value, reload: () => setTries((count) => count + 1) };
}
