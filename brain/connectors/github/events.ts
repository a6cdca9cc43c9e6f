/**
 * Converts GitHub's objects to triggers. A trigger takes its id from the object, not the delivery, so the same object
 * counts once even if both a webhook and a poll bring it.
 */
import { z } from "zod";
import type { Lookup } from "../../triggers/carried.ts";
import type { Incoming } from "../../triggers/triggers.ts";
import type { Port } from "../connector.ts";
import { OWN_POST, ownWords, quotedLines } from "../own-words.ts";
import type { GitHubSettings } from "../settings.ts";
import { botNameOf } from "./app-account.ts";
import { threadOf } from "./threads.ts";
import type { UploadsIn } from "./uploads.ts";

const MAX_OUTPUT_LENGTH = 4000;
const FAILURES = ["failure", "timed_out", "action_required", "startup_failure"];
/** Matches the mark on the agent's posts. It must be on its own line, so that a quote of a post doesn't match. */
const OWN_MARK = /(^|\n)<!-- farhand post_\w+ -->\s*$/;

export const markOf = (key: string) => `<!-- farhand ${key} -->`;

const text = z
  .string()
  .nullish()
  .transform((given) => given ?? "");
const User = z
  .object({ login: z.string(), type: text })
  .nullish()
  .transform((user) => user ?? { login: "ghost", type: "" });
type User = z.infer<typeof User>;

const Said = z.object({ user: User, body: text, html_url: text });
const Issue = Said.extend({ number: z.int(), title: text, pull_request: z.unknown().optional() });
const Head = z.object({ sha: text, ref: text, repo: z.object({ full_name: text }).nullish() });
const Pull = Issue.extend({ head: Head.optional(), merged: z.boolean().nullish(), merged_at: text, closed_at: text });
const Comment = Said.extend({
  id: z.int(),
  path: text,
  line: z.int().nullish(),
  original_line: z.int().nullish(),
  state: text,
});
const Check = z.object({
  id: z.int(),
  check_suite_id: z.int().nullish(),
  name: text,
  conclusion: text,
  head_sha: text,
  head_branch: text,
  html_url: text,
  app: z.object({ name: text }).nullish(),
  output: z.object({ title: text, summary: text }).nullish(),
  check_suite: z.object({ head_branch: text }).nullish(),
  pull_requests: z
    .array(
      z.object({ number: z.int(), base: z.object({ repo: z.object({ url: text }).nullish() }).nullish() }).nullable(),
    )
    .nullish(),
});

export const Payload = z.object({
  action: text,
  repository: z.object({ full_name: z.string() }),
  sender: User,
  assignee: User,
  issue: Issue.optional(),
  pull_request: Pull.optional(),
  comment: Comment.optional(),
  review: Comment.optional(),
  check_run: Check.optional(),
  check_suite: Check.optional(),
  workflow_run: Check.optional(),
});
type Payload = z.infer<typeof Payload>;

export const EVENTS = [
  ...["issues", "issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment"],
  ...["check_run", "check_suite", "workflow_run"],
];

export async function takeEvent(
  port: Port,
  settings: GitHubSettings,
  event: string,
  payload: Payload,
  uploadsIn?: UploadsIn,
): Promise<void> {
  const repository = payload.repository.full_name.toLowerCase();
  const { pull_request: pull } = payload;
  const isListed = settings.repositories.some((listed) => listed.toLowerCase() === repository);
  // Remember each head commit's pull request, because the checks of a fork don't name it.
  if (pull?.head && isListed && (await port.recall(headKey(repository, pull.head.sha))) !== String(pull.number))
    await port.remember(headKey(repository, pull.head.sha), String(pull.number));
  const check = payload.check_run ?? payload.workflow_run ?? payload.check_suite;
  const triggers = check
    ? await ofCheck(port, event, repository, check)
    : [ofPerson(settings, event, payload, uploadsIn) ?? []].flat();
  for (const trigger of triggers) await port.receive(trigger);
}

const headKey = (repository: string, sha: string) => `head ${repository} ${sha}`;

function mentions(login: string, body: string): boolean {
  return new RegExp(`(?<![\\w/.@-])@${login.replace("[bot]", "")}(?![\\w/-])`, "i").test(ownWords(body));
}

function ofPerson(
  { login, owners, app_id }: GitHubSettings,
  event: string,
  payload: Payload,
  uploadsIn?: UploadsIn,
): Incoming | undefined {
  const { action, sender, assignee, comment, review, pull_request: pull } = payload;
  const group = payload.repository.full_name.toLowerCase();
  const subject = pull ?? payload.issue;
  if (!subject) return undefined;
  const thread = threadOf(group, subject.number);
  const name = `${pull || subject.pull_request ? "pull request" : "issue"} ${group}#${subject.number}`;
  const opening = `${subject.title}\n${subject.html_url}\n${subject.body}`.trim();
  const is = (user: User, other: string) => user.login.toLowerCase() === other.toLowerCase();
  // The user who has an App's name without [bot] is someone else.
  const isAgent = (user: User) => is(user, botNameOf(login)) || (!app_id && is(user, login));
  const isOwner = (user: User) => owners.some((owner) => is(user, owner));
  const uploadsOf = ({ user, body }: z.infer<typeof Said>, path: string) =>
    isAgent(user) ? [] : [uploadsIn?.({ repository: group, path, sender: user.login, body }) ?? []].flat();
  const openingUploads = uploadsOf(subject, `issues/${subject.number}`);
  /** The opening text's uploads are loaded only for a new thread. A known thread already has them. */
  const ifNewThread = openingUploads.map(
    (lookup): Lookup => ({
      ...lookup,
      what: `the images and files of the ${name}`,
      load: async (isNewThread) => (isNewThread ? lookup.load(isNewThread) : []),
    }),
  );

  const by = (user: User, id: string, body: string, text: string): Incoming => ({
    ...{ id, kind: "message", thread, group, text, sender: user.login },
    isBot: user.type === "Bot" || user.login.endsWith("[bot]"),
    isAddressed: mentions(login, body),
    veto: isAgent(user) || OWN_MARK.test(body) ? OWN_POST : undefined,
    // An issue that the agent opened may be based on anyone's words, so its text is trusted no more than a stranger's.
    context: { sender: subject.user.login, text: `The ${name}, opened by ${subject.user.login}: ${opening}` },
  });
  function said(writing: z.infer<typeof Comment>, kind: string, list: string, heading = ""): Incoming {
    const { user, id, body, html_url } = writing;
    const carried = [...quotedLines(body), ...uploadsOf(writing, `${list}/${id}`), ...ifNewThread];
    return { ...by(user, `${kind} ${id}`, body, `${heading}${body}\n${html_url}`.trim()), carried };
  }

  switch (`${event} ${action}`) {
    case "issues opened":
    case "pull_request opened": {
      const opened = {
        ...by(subject.user, `opened ${thread}`, `${subject.title}\n${subject.body}`, `New ${name}: ${opening}`),
        context: undefined,
        carried: [...quotedLines(subject.body), ...openingUploads],
      };
      const [, branch] = /^farhand\/(\w+)$/.exec(pull?.head?.ref ?? "") ?? [];
      const isOurs = branch && (isAgent(subject.user) || isOwner(subject.user));
      return isOurs ? { ...opened, veto: OWN_POST, task: `task_${branch}` } : opened;
    }
    case "issues assigned":
      if (!isAgent(assignee)) return undefined;
      return {
        ...by(sender, `assigned ${thread} ${sender.login}`, "", `I have assigned you the ${name}.`),
        isAddressed: true,
        carried: ifNewThread,
      };
    case "pull_request closed":
      return {
        ...by(
          sender,
          `closed ${thread} ${pull?.closed_at}`,
          "",
          `The ${name} was ${pull?.merged || pull?.merged_at ? "merged" : "closed"}.`,
        ),
        isMinor: true,
        // A Worker must be told of this whoever did it, even a merge queue or a maintainer who isn't listed.
        ...(!isOwner(sender) && { kind: "event", sender: "GitHub" }),
      };
    case "issue_comment created":
      return comment && said(comment, "comment", "issues/comments");
    case "pull_request_review_comment created": {
      // A push that changes the line leaves only its original number.
      const line = comment?.line ?? comment?.original_line;
      return (
        comment && said(comment, "review comment", "pulls/comments", `On ${comment.path}${line ? `:${line}` : ""}: `)
      );
    }
    case "pull_request_review submitted": {
      const state = review?.state.toLowerCase();
      // A review with no text is only a container for its comments, which arrive separately.
      if (!review || (state === "commented" && !review.body)) return undefined;
      const trigger = said(
        review,
        "review",
        `pulls/${subject.number}/reviews`,
        `Review (${state?.replace("_", " ")}): `,
      );
      return { ...trigger, isMinor: state === "approved" && !trigger.isAddressed };
    }
    default:
      return undefined;
  }
}

/** A check run is reported when it fails, and a suite when it ends. A workflow run is treated as its suite. */
async function ofCheck(port: Port, event: string, group: string, check: z.infer<typeof Check>): Promise<Incoming[]> {
  const { conclusion, head_sha: sha, output } = check;
  const hasFailed = FAILURES.includes(conclusion);
  if (!hasFailed && (event === "check_run" || conclusion !== "success")) return [];
  const id = event === "check_run" ? `run ${check.id}` : `suite ${check.check_suite_id ?? check.id} ${conclusion}`;
  const what =
    event === "check_run" ? `The check ${check.name}` : `The checks of ${check.name || check.app?.name || "a suite"}`;
  const lines = [
    `${what} on ${sha.slice(0, 7)} in ${group}: ${conclusion.replace("_", " ")}.`,
    ...[output?.title, output?.summary.slice(0, MAX_OUTPUT_LENGTH), check.html_url],
  ];
  const trigger = { kind: "event", sender: "GitHub", group, text: lines.filter(Boolean).join("\n") } as const;

  // The list also has other repositories' pull requests from this branch.
  const listed = (check.pull_requests ?? [])
    .flatMap((pull) => pull ?? [])
    .filter(({ base }) => !base?.repo?.url || base.repo.url.toLowerCase().endsWith(`/${group}`));
  const numbers = new Set(
    [...listed.map(({ number }) => number), Number(await port.recall(headKey(group, sha)))].filter(Boolean),
  );
  if (numbers.size > 0)
    return [...numbers].map((number) => ({
      ...trigger,
      id: `${id} #${number}`,
      thread: threadOf(group, number),
      isMinor: true,
    }));
  const branch = check.head_branch || check.check_suite?.head_branch;
  return hasFailed && branch ? [{ ...trigger, id, thread: `github:${group}@${branch}`, isMute: true }] : [];
}
