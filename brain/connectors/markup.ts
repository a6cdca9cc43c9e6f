/** What each service needs so that a post notifies nobody, and its code shows as it was written. */
import { codeIn } from "../../common/literal.ts";

const ZERO_WIDTH = "\u200b";

export function forSlack(post: string): { text: string; mrkdwn: boolean } {
  // Slack's formatting has no way to put a backtick inside code, so such a post goes unformatted.
  const mrkdwn = !codeIn(post).some(({ code }) => /^`+[^`]+`+[^`]/.test(code));
  return { text: post.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"), mrkdwn };
}

/** Feishu knows no code. It reads its tags and links anywhere, and <at user_id="all"> would notify everyone. */
export function forFeishu(post: string): string {
  const code = codeIn(post);
  return post
    .replace(/\](?=\()|\*(?=\*)|~(?=~)/g, (mark, at: number) => (isWithin(code, at) ? mark + ZERO_WIDTH : mark))
    .replace(/<(?=\s*at\b|\/?[abisu][\s>])/gi, `<${ZERO_WIDTH}`);
}

/** A team's name would notify everyone in it, except in code. */
export function forGitHub(post: string): string {
  const code = codeIn(post);
  return post.replace(/(?<![\w`/"'])@(?=[\w-]+\/[\w-]+)/g, (mark, at: number) =>
    isWithin(code, at) ? mark : mark + ZERO_WIDTH,
  );
}

const isWithin = (code: ReturnType<typeof codeIn>, at: number) =>
  code.some(({ start, end }) => start <= at && at < end);
