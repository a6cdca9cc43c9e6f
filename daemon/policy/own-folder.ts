/** A scope's own folder: the one part of Farhand's state that its jobs can work in. It stays until the brain discards it. */
import { join } from "node:path";
import { type Job, Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { realPath } from "./real-path.ts";

export const OWN_FOLDER_VARIABLE = "FARHAND_FOLDER";

/** How a job's view differs from its profile's. */
export interface JobReach {
  /** A real path. */
  ownFolder?: string | undefined;
  sparesWorkspaces?: boolean;
}

export const ownFolderOf = (scope: string, home: string) => join(realPath(home), "folders", scope);

/** A reach that this daemon doesn't know gets the least. */
export function reachOf({ reach, scope }: Job, home: string): JobReach {
  if (reach === Reach.UNSPECIFIED) return {};
  return { ownFolder: ownFolderOf(scope, home), sparesWorkspaces: reach !== Reach.BOTH };
}
