/** The thread that markdown.ts starts for one page. It runs none of the page's scripts, and loads nothing. */
import { parentPort, workerData } from "node:worker_threads";
import { Defuddle } from "defuddle/node";
import { parseHTML } from "linkedom";
import { type DefaultTreeAdapterMap, parse, serialize } from "parse5";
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

/** Browsers nest no deeper either. A page that does would take minutes to convert. */
const MAX_DEPTH = 512;

function checkDepth(node: DefaultTreeAdapterMap["node"], depth: number): void {
  if (depth > MAX_DEPTH) throw new RangeError("The page is nested too deeply.");
  if ("childNodes" in node) for (const child of node.childNodes) checkDepth(child, depth + 1);
}

const tree = parse(html);
checkDepth(tree, 0);
// linkedom needs the tags that HTML lets a page leave out, such as <body>, and parse5 adds them as a browser does.
const { document } = parseHTML(serialize(tree));
for (const unread of document.querySelectorAll("style, svg, script:not([type])")) unread.remove();
// With useAsync, Defuddle would ask some sites' APIs from the brain, past the machine's rules on hosts.
const options = { markdown: true, useAsync: false, removeImages: true, ...(whole && KEEP_ALL) };
const { title, content } = await Defuddle(document, url, options);
parentPort?.postMessage(
  [title && `# ${title}`, content.trim() || "[The page has no text. It may need JavaScript.]"]
    .filter(Boolean)
    .join("\n\n"),
);
