/** Reads a task's changes from its machine as data, and ties a verdict to the changes that were shown. */
import type { ChangedFileView, ReviewView } from "../../common/api/review-views.ts";
import { type Review, Review_Status as Status } from "../../common/gen/farhand/v1/review_pb.ts";
import { Rejection } from "../store/rejection.ts";
import type { Task } from "../tasks/tasks.ts";

const STATUSES: Partial<Record<Status, ChangedFileView["status"]>> = {
  [Status.ADDED]: "added",
  [Status.DELETED]: "deleted",
  [Status.RENAMED]: "renamed",
  [Status.IN_COMMITS]: "in_commits",
};

/**
 * A version has two parts: the task's end time, which the brain checks, and its work's id, which the machine checks.
 */
export function workIdIn(version: string | undefined, { endedAt }: Task): string {
  if (version === undefined) return "";
  const [ended, id = ""] = version.split("-");
  if (ended !== String(endedAt))
    throw new Rejection("conflict", "The task has worked again since you were shown its changes. Review them again.");
  return id;
}

/** `endedAt` is null unless the changes are sealed. */
export function reviewView(review: Review, endedAt: number | null): ReviewView {
  const { id, fileCount, commitCount, notes } = review;
  return {
    ...{ fileCount, commitCount, notes },
    version: endedAt === null ? undefined : `${endedAt}-${id}`,
    files: review.files.map(({ path, oldMode, newMode, added, removed, remarks, lineCount, ...file }) => ({
      ...{ path, oldMode, newMode, added, removed, remarks, lineCount },
      oldPath: file.oldPath || undefined,
      status: STATUSES[file.status] ?? "changed",
      binary: file.isBinary,
      hunks: file.hunks.map(({ oldStart, newStart, heading, lines }) => ({ oldStart, newStart, heading, lines })),
    })),
    commits: review.commits.map(({ id, author, message, repository, base }) => ({
      id,
      author,
      message,
      repository,
      base: base || undefined,
    })),
    autorun: review.autorun.map(({ path, remark, lines }) => ({ path, remark, lines })),
  };
}
