/** Syntax colours as elements, never as HTML. The highlighter and each language are loaded when first needed. */
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { useLoad } from "../data/live.ts";

/** A piece of one line. `kind` is its CSS class, and is empty for plain text. */
export interface Span {
  text: string;
  kind: string;
}

/** Splits a text into lines of spans. Returns undefined if the text is too long to colour quickly. */
export type Colourer = (text: string) => Span[][] | undefined;

/** `hint` is a language's name, as after a Markdown fence, or a file's path. Undefined while it loads, or if unknown. */
export function useColourer(hint: string): Colourer | undefined {
  const load = async () => ({
    colourer: hint ? await (await import("./syntax-languages.ts")).colourerFor(hint) : undefined,
  });
  return useLoad(hint, load, false).value?.colourer;
}

export const drawSpans = (spans: Span[], spell = (text: string): ComponentChildren => text): ComponentChildren =>
  spans.map(({ text, kind }, index) =>
    kind ? (
      <span key={index} class={kind}>
        {spell(text)}
      </span>
    ) : (
      spell(text)
    ),
  );

/** The content of a code block. It is plain text until its colours have loaded. */
export function Coloured({ text, language }: { text: string; language: string }) {
  const colourer = useColourer(language);
  const lines = useMemo(() => colourer?.(text), [colourer, text]);
  return <>{lines?.map((spans, index) => [index > 0 && "\n", drawSpans(spans)]) ?? text}</>;
}
