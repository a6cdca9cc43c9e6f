/** A task's changes. Each request is a job on its machine, so none is repeated unasked. */
import { useState } from "preact/hooks";
import type { ReviewView } from "../../../common/api/review-views.ts";
import { messageOf, post } from "./api.ts";
import { useLoad } from "./live.ts";

/** Names the changes that a part of the page shows. */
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
  // A failure is a value here. Otherwise the failed job's own entry in the feed would start another.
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
