/** Renders Markdown as elements, never as HTML. Raw HTML stays text. An image becomes a link, so it isn't loaded. */
import { Lexer, type MarkedToken, type Token } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { Code } from "./basics.tsx";
import { Coloured } from "./syntax.tsx";

/** The parser takes far longer than linear time on some texts. */
const MAX_PARSED_LENGTH = 20_000;
/** Matches a task id that stands alone. An id inside a path or a branch name must be shown unchanged. */
const TASK_ID = /(?<=^|[\s(])(task_[\da-z]{8})(?=[).,:;!?]*(?:\s|$))/;
const TASK_COMMAND = /^farhand task (\w+) (task_[\da-z]{8})$/;
/** How the Watchdog cites an event of a session's log. */
const CITATION = /\b((?:router|watchdog|router_\w+|task_\w+|trial_\w+)#\d+)/;
/** CLI commands, each with the dashboard view that does the same. */
const COMMAND_VIEWS = [
  [/^farhand model (key|set)\b/, "#/settings?section=Change+a+key+or+model"],
  [/^farhand usage renew$/, "#/usage"],
  [/^farhand (proposal|incidents)\b/, "#/watchdog"],
] as const;
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0", "#39": "'" };

export function Markdown({ text }: { text: string }) {
  const content = useMemo(() => {
    try {
      if (text.length <= MAX_PARSED_LENGTH) return all(new Lexer({ gfm: true, breaks: true }).lex(text));
    } catch {
      // The text is nested too deeply to parse, so it is shown as plain text.
    }
    return <p class="plain">{text}</p>;
  }, [text]);
  return <div class="prose">{content}</div>;
}

const all = (tokens: Token[]): ComponentChildren => tokens.map((token) => one(token as MarkedToken));

/** Replaces each task id with a link, so that people don't have to read ids. */
const withTaskLinks = (text: string) =>
  text.split(TASK_ID).map((part, index) =>
    index % 2 ? (
      <a key={part} href={`#/tasks/${part}`}>
        task
      </a>
    ) : (
      part
    ),
  );

const withLinks = (text: string) =>
  text.split(CITATION).map((part, index) =>
    index % 2 ? (
      <a key={index} href={`#/trajectory/${part.replace("#", "?event=")}`}>
        {part}
      </a>
    ) : (
      withTaskLinks(part)
    ),
  );

function one(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    case "heading":
      return <p class="heading">{all(token.tokens)}</p>;
    case "blockquote":
      return <blockquote>{all(token.tokens)}</blockquote>;
    case "list": {
      const items = token.items.map((item, index) => (
        <li key={index} class={item.task ? "step" : undefined}>
          {all(item.tokens)}
        </li>
      ));
      return token.ordered ? <ol start={token.start || 1}>{items}</ol> : <ul>{items}</ul>;
    }
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return (
        <table>
          <thead>
            <tr>
              {token.header.map((cell, index) => (
                <th key={index}>{all(cell.tokens)}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {token.rows.map((row, line) => (
              <tr key={line}>
                {row.map((cell, index) => (
                  <td key={index}>{all(cell.tokens)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      );
    case "code":
      return (
        <Code>
          <Coloured text={token.text} language={token.lang?.split(/\s/)[0] ?? ""} />
        </Code>
      );
    case "codespan": {
      const [, verb, id] = TASK_COMMAND.exec(token.text) ?? [];
      if (id) return <a href={`#/tasks/${id}`}>task {verb}</a>;
      const [, view] = COMMAND_VIEWS.find(([command]) => command.test(token.text)) ?? [];
      if (view)
        return (
          <code>
            <a href={view}>{token.text}</a>
          </code>
        );
      return <code>{token.text.includes(" ") ? token.text : withLinks(token.text)}</code>;
    }
    case "strong":
      return <strong>{all(token.tokens)}</strong>;
    case "em":
      return <em>{all(token.tokens)}</em>;
    case "del":
      return <del>{all(token.tokens)}</del>;
    case "link":
    case "image": {
      const label = token.type === "image" ? `Image: ${token.text || token.href}` : all(token.tokens);
      if (!/^(https?:\/\/|mailto:)/i.test(token.href)) return label;
      return (
        <a href={token.href} title={token.href} target="_blank" rel="noopener noreferrer">
          {label}
        </a>
      );
    }
    case "text":
      return token.tokens
        ? all(token.tokens)
        : withLinks(token.text.replace(/&(amp|lt|gt|quot|nbsp|#39);/g, (_, name) => ENTITIES[name] ?? ""));
    case "escape":
      return token.text;
    case "br":
      return <br />;
    case "hr":
      return <hr />;
    case "space":
    case "def":
      return null;
    default:
      return token.raw;
  }
}
