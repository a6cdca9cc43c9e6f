/** The images and files in a text. Only those that GitHub stores are fetched, and never with the token. */
import { unescape as percentDecode } from "node:querystring";
import { z } from "zod";
import { type CarriedFile, type Lookup, type Part, unreadable } from "../../triggers/carried.ts";
import type { Account } from "./account.ts";

const MAX_UPLOADS = 50;
const LINK = /https?:\/\/[^\s<>"'()[\]]{1,2000}/g;
/** What stands before the address of an image, in Markdown and in HTML. */
const IMAGE_START = /(?:!\[[^\]]*\]\(<?|<(?:img|video|source)\b[^<>]*\bsrc=["']?)$/i;
const UPLOAD_PATH =
  /^\/(?:user-attachments|[\w.-]+\/[\w.-]+)\/(?:assets|files)\/[\da-f-]+(?:\/[^/]+)?$|^\/(?:storage\/)?user\/\d+\/files\/[\da-f-]+$/;
const IMAGE_HOST = /^https:\/\/(?:private-)?user-images\.githubusercontent\.com$/;
const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/;

const Rendered = z.object({ body_html: z.string() });

export interface Writing {
  repository: string;
  /** The text's path in the API, relative to its repository. */
  path: string;
  sender: string;
  body: string;
}

/** Undefined if the text has no images or files. */
export type UploadsIn = (writing: Writing) => Lookup | undefined;

export function uploadFinder(account: Account, apiUrl: string): UploadsIn {
  const site = new URL(apiUrl).origin.replace("://api.", "://");
  const isUpload = ({ origin, pathname }: URL) =>
    IMAGE_HOST.test(origin) ||
    ([site, site.replace("://", "://media.")].includes(origin) && UPLOAD_PATH.test(pathname));

  /** A private repository's images can only be fetched by the signed links in the rendered text. Those last minutes. */
  async function signedLinks({ repository, path }: Writing): Promise<URL[]> {
    const headers = { accept: "application/vnd.github.html+json" };
    const answer = await account
      .clientFor(repository)
      .request({ method: "GET", url: `/repos/${repository}/${path}`, headers })
      // The plain links still serve for a public repository.
      .catch(() => undefined);
    const html = Rendered.safeParse(answer?.data).data?.body_html ?? "";
    return linksIn(html.replaceAll("&amp;", "&")).flatMap(({ url }) => (url.search && isUpload(url) ? url : []));
  }

  return (writing) => {
    const found = linksIn(writing.body).filter(({ url, isImage }) => isImage || isUpload(url));
    const unique = [...new Map(found.map((link) => [link.url.href, link])).values()];
    if (unique.length === 0) return undefined;
    async function load(): Promise<Part[]> {
      const signed = unique.some(({ url }) => isUpload(url) && UUID.test(url.pathname))
        ? await signedLinks(writing)
        : [];
      const parts = unique.slice(0, MAX_UPLOADS).map(({ url, isQuoted }) => {
        if (!isUpload(url)) return unreadable(`the image at ${url.href}`, "It isn't an upload to GitHub.");
        const [id] = UUID.exec(url.pathname) ?? [];
        // Whoever quotes an upload doesn't vouch for it.
        return fileAt(
          signed.find(({ pathname }) => id && pathname.includes(id)) ?? url,
          isQuoted ? "" : writing.sender,
        );
      });
      const more = unique.length - MAX_UPLOADS;
      return more > 0 ? [...parts, unreadable(`${more} more images and files`, "There are too many.")] : parts;
    }
    return { kind: "lookup", what: "its images and files", load };
  };
}

function linksIn(text: string) {
  return text.split("\n").flatMap((line) =>
    [...line.matchAll(LINK)].flatMap(({ 0: found, index }) => {
      const link = found.replace(/[.,;:!?`*]+$/, "");
      if (!URL.canParse(link)) return [];
      const isImage = IMAGE_START.test(line.slice(Math.max(0, index - 500), index));
      return { url: new URL(link), isImage, isQuoted: /^\s*>/.test(line) };
    }),
  );
}

function fileAt(url: URL, sender: string): CarriedFile {
  const name = percentDecode(url.pathname.split("/").at(-1) ?? "");
  async function open(signal: AbortSignal) {
    const response = await fetch(url, { signal });
    const isSignInPage = response.headers.get("content-type")?.startsWith("text/html") && !/\.html?$/i.test(name);
    if (response.ok && response.body && !isSignInPage) return response.body;
    await response.body?.cancel();
    const isPrivate = isSignInPage || response.status === 404;
    throw new Error(
      isPrivate ? "It is gone, or GitHub gives it only to a signed-in browser." : `GitHub answered ${response.status}.`,
    );
  }
  return { kind: "file", name, sender, open };
}
