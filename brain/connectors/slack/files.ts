/** Downloads a message's files. Their URLs come from the message, so the token is sent only to Slack's own hosts. */
import type { WebClient } from "@slack/web-api";
import { z } from "zod";
import { type Part, unreadable } from "../../triggers/carried.ts";

const MAX_REDIRECTS = 3;
/** Slack sends some downloads on to these, with a signed address that needs no token. */
const SIGNED_ORIGIN = /^https:\/\/([\w-]+\.)*slack-(files|edge)\.com$/;
const NO_ACCESS = "Slack didn't hand it over. The app may lack the scope files:read.";

export const SlackFile = z.object({
  id: z.string().default(""),
  name: z.string().nullish(),
  title: z.string().nullish(),
  user: z.string().nullish(),
  mode: z.string().nullish(),
  mimetype: z.string().nullish(),
  size: z.number().nullish(),
  file_access: z.string().nullish(),
  url_private: z.string().nullish(),
  url_private_download: z.string().nullish(),
});
type SlackFile = z.infer<typeof SlackFile>;

/** `sender` is who sent the message that the file is in. */
export type FilePart = (file: SlackFile, sender: string) => Part;

export function slackFiles(web: WebClient, apiUrl: string, token: string): FilePart {
  const api = new URL(apiUrl);
  const origins = [api.origin, `https://files.${api.host}`, `https://files-origin.${api.host}`];
  const takesToken = (url: URL) => origins.includes(url.origin) && url.pathname.startsWith("/files-pri/");

  async function open(given: SlackFile, signal: AbortSignal) {
    // In a channel that is shared with another organisation, an event has only a file's id.
    const file = given.url_private ? given : SlackFile.parse((await web.files.info({ file: given.id })).file);
    let url = new URL(file.url_private_download ?? file.url_private ?? "about:blank");
    if (!takesToken(url)) throw new Error("It isn't stored at Slack.");
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const headers = takesToken(url) ? { authorization: `Bearer ${token}` } : undefined;
      const answer = await fetch(url, { headers, redirect: "manual", signal });
      const isSignInPage =
        answer.headers.get("content-type")?.startsWith("text/html") && !/html|slack-docs/.test(file.mimetype ?? "");
      if (answer.ok && !isSignInPage) return answer.body ?? [];
      await answer.body?.cancel();
      const location = answer.headers.get("location");
      if (!location) throw new Error(answer.ok ? NO_ACCESS : `Slack answered ${answer.status}.`);
      url = new URL(location, url);
      if (!takesToken(url) && !SIGNED_ORIGIN.test(url.origin)) break;
    }
    throw new Error(NO_ACCESS);
  }

  return (file, sender) => {
    const name = file.name ?? file.title ?? file.id;
    const what = `the file ${JSON.stringify(name)}`;
    if (file.mode === "external") return unreadable(what, `It is a link to ${file.url_private}`);
    if (!file.url_private && file.file_access !== "check_file_info")
      return unreadable(what, "It is deleted or hidden.");
    // A mail that was sent into Slack has its recipient as its user.
    const isOwn = file.mode !== "email" && (file.user ?? sender) === sender;
    return {
      kind: "file",
      name,
      sender: isOwn ? sender : "",
      size: file.size ?? 0,
      open: (signal) => open(file, signal),
    };
  };
}
