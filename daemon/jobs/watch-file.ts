import { join } from "node:path";

/** Where a keeper notes what is needed to check a running job's new files. `state` is the daemon's folder. */
export const watchFileOf = (state: string, jobId: string) =>
  join(state, "watched-jobs", `${encodeURIComponent(jobId)}.watch`);
