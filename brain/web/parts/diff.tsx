import { visibleText } from "../../../common/visible.ts";
import { Code } from "./basics.tsx";

const MAX_LINES = 5000;

export function Diff({ text }: { text: string }) {
  const lines = visibleText(text).replace(/\n$/, "").split("\n");
  let isInHunk = false;
  const shown = lines.slice(0, MAX_LINES).map((line, index) => {
    const file = /^diff --git a\/.* b\/(.*)/.exec(line)?.[1];
    if (/^(diff|@@)/.test(line)) isInHunk = line.startsWith("@@");
    if (!isInHunk && /^(index |--- |\+\+\+ )/.test(line)) return null;
    const kind = file ? "file" : ({ "+": "added", "-": "removed", "@": "place" }[line.charAt(0)] ?? "");
    return (
      <span key={index} class={kind}>
        {file ?? (line || " ")}
      </span>
    );
  });
  return (
    <>
      <Code kind="diff">{shown}</Code>
      {lines.length > MAX_LINES && (
        <p class="muted">
          {lines.length - MAX_LINES} more lines are in <code>farhand task diff</code>.
        </p>
      )}
    </>
  );
}
