import type { MessageView } from "../../../../common/api/views.ts";
import { Time } from "../basics.tsx";
import { Markdown } from "../markdown.tsx";
import { SharedFile } from "./files.tsx";
import { usePartialReply } from "./thread.ts";

/**
 * Matches the size and download command at the end of a message that carries a file. The page shows the file instead.
 */
const SAVE_ADVICE = / \(\d+ \w+\)\. Save it with `farhand file get \w+`\.$/;

export function Messages({ messages }: { messages: MessageView[] }) {
  return (
    <div class="messages">
      <div class="messages" role="log" aria-label="Messages">
        {messages.map(({ position, from, text, files, at }) => (
          <div key={position} class={`message ${from}`}>
            <p class="byline">
              {from === "user" ? "You" : "Farhand"} ·{" "}
              <span aria-hidden="true">
                <Time at={at} />
              </span>
            </p>
            {from === "agent" && <Markdown text={files ? text.replace(SAVE_ADVICE, "") : text} />}
            {from === "user" && text.trim() && <p class="plain bubble">{text}</p>}
            {files && (
              <div class="shared-files">
                {files.map((file) => (
                  <SharedFile key={file.id} file={file} />
                ))}
              </div>
            )}
          </div>
        ))}
      </div>
      <PartialReply messages={messages} />
    </div>
  );
}

/**
 * The reply being written. It is outside the `log` element, so that a screen reader reads it only once it is complete.
 */
function PartialReply({ messages }: { messages: MessageView[] }) {
  const text = usePartialReply(messages);
  if (!text) return null;
  return (
    <div class="message agent partial">
      <p class="byline">Farhand · writing…</p>
      <Markdown text={text} />
    </div>
  );
}
