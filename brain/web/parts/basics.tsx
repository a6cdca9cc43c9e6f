import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { readAddress } from "../data/address.ts";
import { ago } from "../data/format.ts";
import { type Resource, refresh } from "../data/live.ts";
import { Icon, type IconName } from "./icons.tsx";

export interface Parent {
  children?: ComponentChildren;
}

/** The frame of a page. Its heading takes the focus, so that a screen reader announces where a link has led. */
export function View({
  title,
  about,
  actions,
  children,
}: Parent & { title: string; about?: string; actions?: ComponentChildren }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    if (!readAddress().query.has("section")) heading.current?.closest("main")?.scrollTo(0, 0);
    heading.current?.focus({ preventScroll: true });
  }, []);
  useEffect(() => {
    document.title = `${title} · Farhand`;
  }, [title]);
  return (
    <div class="view">
      <header class="row spread">
        <h1 ref={heading} tabIndex={-1}>
          {title}
        </h1>
        {actions && <div class="row">{actions}</div>}
        {about && <p class="about">{about}</p>}
      </header>
      {children}
    </div>
  );
}

/** A titled section. The page scrolls to it if the address has `?section=TITLE`. */
export function Section({ title, children }: Parent & { title: string }) {
  const section = useRef<HTMLElement>(null);
  useEffect(() => {
    if (readAddress().query.get("section")?.toLowerCase() === title.toLowerCase()) section.current?.scrollIntoView();
  }, []);
  return (
    <section ref={section} class="stack" aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

/** The placeholder for an empty list. If it has a title, its text should say how to add items. */
export const Empty = ({ icon, title, children }: Parent & { icon?: IconName; title?: string }) => (
  <p class={title ? "empty titled" : "empty"}>
    {icon && <Icon name={icon} />}
    {title && <strong>{title}</strong>}
    <span>{children}</span>
  </p>
);

export const Failure = ({ text }: { text: string | undefined }) =>
  text ? (
    <p class="failure" role="alert">
      {text}
    </p>
  ) : null;

/** Renders a loaded value. The last value stays while the brain is unreachable, which the page reports elsewhere. */
export function Loaded<Value>({
  from,
  children,
}: {
  from: Resource<Value>;
  children(value: Value): ComponentChildren;
}) {
  if (from.value !== undefined)
    return (
      <>
        {from.isRefused && <Failure text={`This may be out of date. ${from.error}`} />}
        {children(from.value)}
      </>
    );
  if (!from.error)
    return (
      <p class="loading placeholder" role="status">
        <span class="unseen">Loading…</span>
      </p>
    );
  return (
    <div class="stack start">
      <Failure text={from.error} />
      <button type="button" onClick={refresh}>
        Try again
      </button>
    </div>
  );
}

const TONES = {
  good: ["done", "online", "exited", "applied", "closed", "task", "replied", "passed"],
  busy: ["working", "running", "queued", "waiting", "held"],
  wait: ["waiting_user", "waiting_machine", "paused", "awaiting_approval", "open", "proposed"],
  bad: ["failed", "denied", "lost", "escalated"],
};
const LABELS: Record<string, string> = { waiting_user: "needs you", waiting_machine: "waits for machine" };

export function Badge({ state, children }: Parent & { state: string }) {
  const [tone = ""] = Object.entries(TONES).find(([, states]) => states.includes(state)) ?? [];
  return <span class={`badge ${tone}`}>{children ?? LABELS[state] ?? state.replace("_", " ")}</span>;
}

export const Time = ({ at }: { at: string }) => (
  <time dateTime={at} title={new Date(at).toLocaleString()}>
    {ago(at)}
  </time>
);

/** Preformatted text. It is focusable so that it can be scrolled with the keyboard. */
export const Code = ({ kind = "", children }: Parent & { kind?: string }) => (
  // biome-ignore lint/a11y/noNoninteractiveTabindex: see above
  <pre class={kind} tabIndex={0}>
    {children}
  </pre>
);

/**
 * A collapsible section. Its content is rendered, and so loaded, only while it is open. `opens` decides whether it is
 * open until the owner toggles it.
 */
export function Fold({ title, opens = false, children }: Parent & { title: ComponentChildren; opens?: boolean }) {
  const [chosen, choose] = useState<boolean>();
  const isOpen = chosen ?? opens;
  return (
    <details open={isOpen} onToggle={({ currentTarget: { open } }) => open !== isOpen && choose(open)}>
      <summary>{title}</summary>
      {isOpen && <div class="stack">{children}</div>}
    </details>
  );
}

export function Choice<Value extends string>(props: {
  label: string;
  value: Value;
  options: Record<Value, string>;
  set(value: NoInfer<Value>): void;
}) {
  return (
    <fieldset class="choice" aria-label={props.label}>
      {(Object.entries(props.options) as [Value, string][]).map(([value, text]) => (
        <button key={value} type="button" aria-pressed={value === props.value} onClick={() => props.set(value)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}
