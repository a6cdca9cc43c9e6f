import { useState } from "preact/hooks";
import type { Typist } from "./typist.ts";

/**
 * A field that sends input a line at a time, for a job on a pipe, which has no echo or line editing. Empty lines are
 * sent too.
 */
export function LineField({ typist, isTerminal }: { typist: Typist; isTerminal: boolean }) {
  const [text, setText] = useState("");
  function submit(event: Event) {
    event.preventDefault();
    if (typist.type(isTerminal ? `${text}\n`.replaceAll("\n", "\r") : `${text}\n`)) setText("");
  }
  function press(event: KeyboardEvent) {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
    if (event.key === "d" && event.ctrlKey && !text) {
      event.preventDefault();
      typist.endInput();
    }
  }
  return (
    <form class="line-field" onSubmit={submit}>
      <textarea
        aria-label="Type a line into it"
        placeholder="Type a line into it"
        rows={1}
        autocapitalize="off"
        autocorrect="off"
        spellcheck={false}
        value={text}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
        onKeyDown={press}
      />
      <button type="submit">Enter</button>
      {!isTerminal && (
        <button type="button" onClick={() => typist.endInput()}>
          End input
        </button>
      )}
    </form>
  );
}
