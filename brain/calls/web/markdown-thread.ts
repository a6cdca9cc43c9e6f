/** The thread that markdown.ts starts for one page. It runs none of the page's scripts, and loads nothing. */
import { parentPort, workerData } from "node:worker_threads";
import { Defuddle } from "defuddle/node";
import { parseHTML } from "linkedom";
import { parse, serialize } from "parse5";
import type { Conversion } from "./markdown.ts";

const { html, url, whole }: Conversion = workerData;

const KEEP_ALL = {
  contentSelector: "body",
  removeExactSelectors: false,
  removePartialSelectors: false,
  removeLowScoring: false,
  removeContentPatterns: false,
  removeHiddenElements: false,
};

// linkedom needs the tags that HTML lets a page leave out, such as <body>, and parse5 adds them as a browser does.
const { document } = parseHTML(serialize(parse(html)));
for (const unread of document.querySelectorAll("style, svg, script:not([type])")) unread.remove();
// With useAsync, Defuddle would ask some sites' APIs from the brain, past the machine's rules on hosts.
const options = { markdown: true, useAsync: false, removeImages: true, ...(whole && KEEP_ALL) };
const { title, content } = await Defuddle(document, url, options);
parentPort?.postMessage(
  [title && `# ${title}`, content.trim() || "[The page has no text. It may need JavaScript.]"]
    .filter(Boolean)
    .join("\n\n"),
);
