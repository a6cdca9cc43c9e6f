import { z } from "zod";

/** A task's changes and its story, as the API gives them. Fields may be added, and never renamed or removed. */

const HunkView = z
  .object({
    oldStart: z.int(),
    newStart: z.int(),
    heading: z.string(),
    lines: z
      .array(z.string())
      .describe('Each starts with " ", "+" or "-", or with "\\" for a remark on the one before.'),
  })
  .meta({ id: "HunkView" });
export type HunkView = z.infer<typeof HunkView>;

const mode = z.string().describe("In octal: 100644, 100755, 120000 for a link, 160000 for a submodule. May be empty.");

export const ChangedFileView = z
  .object({
    path: z.string().describe("A backslash is doubled, and whatever can't be seen is an escape."),
    oldPath: z.string().optional(),
    status: z.enum(["added", "changed", "deleted", "renamed", "in_commits"]),
    oldMode: mode,
    newMode: mode,
    added: z.int(),
    removed: z.int(),
    binary: z.boolean(),
    remarks: z.array(z.string()),
    lineCount: z
      .int()
      .describe("How many lines its hunks have in all. Ask for its `path` to get those that are missing."),
    hunks: z.array(HunkView),
  })
  .meta({ id: "ChangedFileView" });
export type ChangedFileView = z.infer<typeof ChangedFileView>;

export const ReviewView = z
  .object({
    version: z.string().optional().describe("Once the task has ended. Pass it to a verdict as `reviewed`."),
    files: z.array(ChangedFileView).describe("At most 10,000. Use `skip` for the rest."),
    fileCount: z.int(),
    commits: z.array(
      z.object({
        id: z.string(),
        author: z.string(),
        message: z.string(),
        repository: z.string(),
        base: z
          .string()
          .optional()
          .describe("Set if it stands for all the commits after this one that the task builds on."),
      }),
    ),
    commitCount: z.int(),
    autorun: z
      .array(z.object({ path: z.string(), remark: z.string(), lines: z.array(z.string()) }))
      .describe("Files that the owner's tools run or obey by themselves, with any content that the diff leaves out."),
    notes: z.array(z.string()),
  })
  .meta({ id: "ReviewView" });
export type ReviewView = z.infer<typeof ReviewView>;

const entry = { seq: z.int().describe("The event that it comes from."), at: z.iso.datetime() };
const call = z.string().describe("Ties a result to its call.");

export const StoryEntry = z
  .discriminatedUnion("type", [
    z.object({ ...entry, type: z.literal("message"), from: z.string(), text: z.string() }),
    z
      .object({ ...entry, type: z.literal("text"), text: z.string() })
      .describe("What the Worker wrote beside its calls."),
    z.object({ ...entry, type: z.literal("report"), call, status: z.string(), text: z.string() }),
    z.object({
      ...entry,
      type: z.literal("call"),
      call,
      tool: z.string(),
      subject: z.string().describe("Its command, path or first argument."),
      details: z.array(z.tuple([z.string(), z.string()])).describe("Its other arguments."),
      within: z.string().optional().describe("If a program made it, the `call` that ran the program."),
    }),
    z.object({ ...entry, type: z.literal("result"), call, text: z.string(), isError: z.boolean() }),
    z.object({ ...entry, type: z.literal("job"), job: z.string(), text: z.string() }).describe("News of a command."),
    z.object({ ...entry, type: z.literal("failure"), text: z.string() }),
  ])
  .meta({ id: "StoryEntry" });
export type StoryEntry = z.infer<typeof StoryEntry>;

export const StoryView = z
  .object({
    items: z.array(StoryEntry),
    after: z.int().describe("The page has the events after this one..."),
    through: z.int().describe("...up to this one."),
    hasEarlier: z.boolean(),
    hasLater: z.boolean(),
  })
  .meta({ id: "StoryView" });
export type StoryView = z.infer<typeof StoryView>;

/** A Worker's reply that is still being written. Only for a feed client that asked. Each replaces the one before. */
export interface PartialStepEntry {
  type: "step";
  /** Absent if nothing is being written. */
  step?: PartialStep | undefined;
}

export interface PartialStep {
  /** The finished reply will come after the event with this sequence number. */
  after: number;
  text: string;
  calls: { tool: string; subject: string }[];
}
