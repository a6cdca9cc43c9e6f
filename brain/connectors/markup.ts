/** What each service needs so that a post notifies nobody, and its code shows as it was written. */
import { codeOf } from "./markdown.ts";

const ZERO_WIDTH = "\u200b";

/** In a plain message Feishu reads its tags and links anywhere, and <at user_id="all"> would notify everyone. */
export function asFeishuText(post: string): string {
  return post
    .replace(/\](?=\()|\*(?=\*)|~(?=~)/g, `$&${ZERO_WIDTH}`)
    .replace(/<(?=\s*at\b|\/?[abisu][\s>])/gi, `<${ZERO_WIDTH}`);
}

/** Maps each mark that GitHub would act on outside code to a harmless replacement. */
const GITHUB_MARKS: Record<string, string> = { "@": `@${ZERO_WIDTH}`, "!": "", "<": "&lt;" };
const LABEL = "\ue000";
const TEAM = /(?<![\w`/"'])@(?=[\w-]+\/[\w-]+)/;
const IMAGE = /(?<!!)!+(?=\[)/;
const TAG = /(?<!\\)<(?=[a-z/!?])(?!https?:|mailto:|[\w.+-]+@[\w.-]+>|\/?(?:details|summary|br|kbd|su[bp]) ?\/?>)/;
const ACTED_ON = new RegExp([TEAM, IMAGE, TAG].map(({ source }) => source).join("|"), "gi");

/**
 * Makes a post safe for GitHub. A team's name would notify everyone in it. An image would be fetched, and its address
 * could leak what the model has read, so it becomes a link. An unknown tag, as in Vec<T>, would vanish.
 */
export function forGitHub(post: string): string {
  // The parser gives no positions, so each mark is labelled with its offset to find out which marks are in code.
  const labelled = post.replaceAll(LABEL, " ").replace(ACTED_ON, (mark, at) => `${mark}${LABEL}${at}${LABEL}`);
  const inCode = new Set(
    codeOf(labelled)
      .split(LABEL)
      .filter((_, index) => index % 2 === 1),
  );
  return post.replace(ACTED_ON, (mark, at) => (inCode.has(String(at)) ? mark : (GITHUB_MARKS[mark] ?? "")));
}
