/** Controls that change something: each shows that it is busy, and why it failed. */
import { createContext, type InputHTMLAttributes } from "preact";
import { useContext, useEffect, useId, useRef, useState } from "preact/hooks";
import type { FieldFault } from "../../../common/api/field-faults.ts";
import { isRefusal, isUnreached, messageOf, reached } from "../data/api.ts";
import { useKept } from "../data/kept.ts";
import { refresh } from "../data/live.ts";
import { Code, Failure, type Parent } from "./basics.tsx";

const TRY_AGAIN = "That may not have arrived. The connection is back, so try again.";

/** Runs one piece of work at a time. `error` says why the last one failed. */
export function useAction() {
  const [{ isBusy, failure }, setState] = useState<{ isBusy?: boolean; failure?: unknown }>({});
  const isRunning = useRef(false);
  useEffect(() => {
    if (!isUnreached(failure)) return;
    const update = () => setState((state) => (state.failure === failure ? { failure: TRY_AGAIN } : state));
    reached.addEventListener("now", update);
    return () => reached.removeEventListener("now", update);
  }, [failure]);
  async function run(work: () => Promise<unknown>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    setState(
      await work().then(
        () => ({}),
        (failure) => ({ failure }),
      ),
    );
    isRunning.current = false;
    refresh();
  }
  return { isBusy, error: failure ? messageOf(failure) : undefined, run };
}

export function Action({
  act,
  kind,
  confirm,
  children,
}: Parent & {
  act(): Promise<unknown>;
  kind?: "primary" | "danger" | "quiet small" | "quiet small danger";
  confirm?: string;
}) {
  const { isBusy, error, run } = useAction();
  return (
    <>
      <button
        type="button"
        class={kind}
        aria-disabled={isBusy}
        // Ignore the second click of a double click. It may land on a control that has replaced the first button.
        onClick={({ detail }) => detail < 2 && (!confirm || window.confirm(confirm)) && run(act)}
      >
        {children}
      </button>
      <Failure text={error} />
    </>
  );
}

const FormFaults = createContext<FieldFault[]>([]);

/** An input of a `Form`. If the brain rejects the field with this name, the error is shown below it. */
export function Field({
  label,
  hint,
  ...input
}: InputHTMLAttributes<HTMLInputElement> & { label: string; name: string; hint?: string }) {
  const id = useId();
  const fault = useContext(FormFaults).find(({ name }) => name === input.name);
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input id={id} aria-invalid={Boolean(fault)} aria-describedby={`${id}-notes`} {...input} />
      <div id={`${id}-notes`}>
        {fault && (
          <p class="fault" role="alert">
            This {fault.problem}.
          </p>
        )}
        {hint && <p class="muted">{hint}</p>}
      </div>
    </div>
  );
}

interface FormProps extends Parent {
  /** Receives the fields that were filled in, by name. */
  act(fields: Record<string, string>, cancel: AbortSignal): Promise<unknown>;
  verb: string;
  /** The message to show on success. The fields are then cleared. */
  done?: string;
  canCancel?: boolean;
  isQuiet?: boolean;
}

export function Form({ act, verb, done, canCancel, isQuiet, children }: FormProps) {
  const { isBusy, error, run } = useAction();
  const [outcome, setOutcome] = useState<string>();
  const [faults, setFaults] = useState<FieldFault[]>([]);
  const running = useRef<AbortController | undefined>(undefined);
  async function submit(form: HTMLFormElement) {
    const filled = [...new FormData(form)].flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
    running.current = new AbortController();
    const { signal } = running.current;
    setOutcome(undefined);
    setFaults([]);
    try {
      await act(Object.fromEntries(filled), signal);
    } catch (error) {
      if (signal.aborted) return setOutcome("Cancelled.");
      const fields = isRefusal(error) ? error.fields : [];
      const inputs = fields.map(({ name }) => form.querySelector<HTMLElement>(`.field [name="${CSS.escape(name)}"]`));
      if (!inputs[0] || inputs.includes(null)) throw error;
      inputs[0].focus();
      return setFaults(fields);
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
      <FormFaults.Provider value={faults}>{children}</FormFaults.Provider>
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

/**
 * A text box with a send button. The text stays until sending succeeds. If `draft` is set, the text is saved under that
 * name, and survives a change of view or a reload.
 */
export function Composer({
  label,
  verb,
  initial = "",
  draft,
  isQuiet,
  send,
}: {
  label: string;
  verb: string;
  initial?: string;
  draft?: string;
  /** Set when the button isn't the view's main action. */
  isQuiet?: boolean;
  send(text: string): Promise<unknown>;
}) {
  const kept = useKept(`draft ${draft}`, initial);
  const own = useState(initial);
  const [text, setText] = draft ? kept : own;
  const { isBusy, error, run } = useAction();
  function submit(event: Event) {
    event.preventDefault();
    if (text.trim())
      void run(() =>
        send(text).then(() => setText((typed) => (typed.startsWith(text) ? typed.slice(text.length) : typed))),
      );
  }
  // Enter sends the text, except on touch screens, where there is no Shift+Enter for a new line.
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
      <button type="submit" class={isQuiet ? undefined : "primary"} aria-disabled={isBusy}>
        {verb}
      </button>
      <Failure text={error} />
    </form>
  );
}

/** A command to run elsewhere, with a Copy button. Browsers allow clipboard access only over HTTPS or on loopback. */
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
