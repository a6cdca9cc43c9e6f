/** One of the owner's repositories, as it is at the moment when it is cloned. */
import type { FolderOrder } from "../../common/gen/farhand/v1/folder_pb.ts";
import { type OwnersSettings, settingsOf } from "./clone-settings.ts";
import type { Name } from "./file-names.ts";
import { withoutFilters } from "./filters.ts";
import { hiddenIn, type IsHidden } from "./hidden.ts";
import { headOf, type IndexEntry, indexOf, type Repository, type Status, statusOf } from "./repository.ts";

export interface Original {
  repository: Repository;
  settings: OwnersSettings;
  head: string;
  index: IndexEntry[];
  flagged: Map<Name, IndexEntry["flag"]>;
  /** A filtered file that was only touched counts as changed here. */
  status: Status;
  isHidden: IsHidden;
}

export async function readOriginal(repository: Repository, order: FolderOrder): Promise<Original> {
  const { git, top } = repository;
  const reading = settingsOf(repository);
  // Run without filters: the checkout is read-only here, and filters such as Git LFS write to it.
  const looking = reading.then(({ all }) => statusOf(git, withoutFilters(all)));
  const [settings, status, head, index] = await Promise.all([reading, looking, headOf(git), indexOf(git)]);
  const flagged = new Map(index.filter(({ flag }) => flag).map(({ name, flag }) => [name, flag]));
  return { repository, settings, head, index, flagged, status, isHidden: hiddenIn(top, order) };
}
