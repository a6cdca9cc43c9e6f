/** Controls that change something: each shows that it is busy, and why it failed. */
import { useRef, useState } from "preact/hooks";
import { messageOf } from "../data/api.ts";
import { refresh } from "../data/live.ts";
import { Code, Failure, type Parent } from "./basics.tsx";

function useAction() {
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  const isRunning = useRef(false);
  async function run(work: () => Promise<unknown>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    setState({ error: await work().then(() => undefined, messageOf) });
    isRunning.current = false;
    refresh();
  }
  return { ...state, run };
}

export function Action({
  act,
  kind,
  confirm,
  children,
}: Parent & { act(): Promise<unknown>; kind?: "primary" | "danger"; confirm?: string }) {
  const { isBusy, error, run } = useAction();
  return (
    <>
      <button
        type="button"
        class={kind}
        aria-disabled={isBusy}
        // The second click of a double one may land on whatever has taken the place of the first's button.
        onClick={({ detail }) => detail < 2 && (!confirm || window.confirm(confirm)) && run(act)}
      >
        {children}
      </button>
      <Failure text={error} />
    </>
  );
}

interface FormProps extends Parent {
  /** Is given the fields that were filled in, by name. */
  act(fields: Record<string, string>, cancel: AbortSignal): Promise<unknown>;
  verb: string;
  /** Said once it has worked. The fields are then emptied. */
  done?: string;
  canCancel?: boolean;
  isQuiet?: boolean;
}

export function Form({ act, verb, done, canCancel, isQuiet, children }: FormProps) {
  const { isBusy, error, run } = useAction();
  const [outcome, setOutcome] = useState<string>();
  const running = useRef<AbortController | undefined>(undefined);
  async function submit(form: HTMLFormElement) {
    const filled = [...new FormData(form)].flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
    running.current = new AbortController();
    const { signal } = running.current;
    setOutcome(undefined);
    try {
      await act(Object.fromEntries(filled), signal);
    } catch (error) {
      if (!signal.aborted) throw error;
      return setOutcome("Cancelled.");
    }
    if (done) form.reset();
    setOutcome(done);
  }
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        void run(() => submit(form));
      }}
    >
      {children}
      <div class="row">
        <button type="submit" class={isQuiet ? undefined : "primary"} aria-disabled={isBusy}>
          {isBusy ? "Working…" : verb}
        </button>
        {isBusy && canCancel && (
          <button type="button" onClick={() => running.current?.abort()}>
            Cancel
          </button>
        )}
      </div>
      {outcome && <p role="status">{outcome}</p>}
      <Failure text={error} />
    </form>
  );
}

const drafts = new Map<string, string>();

/** What was typed stays until it has been taken, and under the name `draft` it outlasts its view. */
export function Composer({
  label,
  verb,
  initial = "",
  draft,
  send,
}: {
  label: string;
  verb: string;
  initial?: string;
  draft?: string;
  send(text: string): Promise<unknown>;
}) {
  const [text, show] = useState(drafts.get(draft ?? "") ?? initial);
  const typed = useRef(text);
  function setText(now: string) {
    typed.current = now;
    if (draft) drafts.set(draft, now);
    show(now);
  }
  const { isBusy, error, run } = useAction();
  function submit(event: Event) {
    event.preventDefault();
    if (text.trim())
      void run(() =>
        send(text).then(() => typed.current.startsWith(text) && setText(typed.current.slice(text.length))),
      );
  }
  // Enter sends it, except on a keyboard that has no Shift to hold.
  const sends = ({ key, shiftKey, isComposing }: KeyboardEvent) =>
    key === "Enter" && !shiftKey && !isComposing && !matchMedia("(pointer: coarse)").matches;
  return (
    <form class="composer" onSubmit={submit}>
      <textarea
        aria-label={label}
        placeholder={label}
        rows={1}
        value={text}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
        onKeyDown={(event) => sends(event) && submit(event)}
      />
      <button type="submit" class="primary" aria-disabled={isBusy}>
        {verb}
      </button>
      <Failure text={error} />
    </form>
  );
}

/** A line to type elsewhere. Browsers lend their clipboard only over HTTPS or on loopback. */
export function Command({ text }: { text: string }) {
  const [copied, setCopied] = useState<string>();
  return (
    <div class="command">
      <Code>{text}</Code>
      {isSecureContext && (
        <Action act={() => navigator.clipboard.writeText(text).then(() => setCopied(text))}>
          {copied === text ? "Copied" : "Copy"}
        </Action>
      )}
    </div>
  );
}
