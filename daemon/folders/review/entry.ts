/** The parts of a review, before a page of them is chosen. */
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type Review_File,
  Review_FileSchema,
  Review_Status,
  type ReviewSchema,
} from "../../../common/gen/farhand/v1/review_pb.ts";
import type { Name } from "../file-names.ts";
import type { Page } from "./lines.ts";
import { spellPath } from "./spelling.ts";

type Fields = Partial<Omit<Review_File, "$typeName" | "$unknown" | "path">>;

/** A file whose lines haven't been read yet. */
export interface Entry {
  /** Its name before a rename. */
  oldName?: Name;
  name: Name;
  file: Review_File;
  /** About how many bytes its lines take. */
  bytes: number;
  read?(page: Page): Promise<void>;
}

export const entryOf = (name: Name, fields: Fields = {}): Entry => ({
  name,
  file: create(Review_FileSchema, { status: Review_Status.CHANGED, ...fields, path: spellPath(name) }),
  bytes: 0,
});

type Init = Exclude<MessageInitShape<typeof ReviewSchema>, { $typeName: string }>;

/** The parts of a review that aren't in its patch. It is stored as JSON when the changes are sealed. */
export interface Outline extends Pick<Init, "commits" | "commitCount" | "autorun" | "notes"> {
  /** Files that the patch leaves out. */
  others?: ({ name: Name; oldName?: Name } & Fields)[];
}
