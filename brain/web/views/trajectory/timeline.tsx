import { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { counted } from "../../../../common/amounts.ts";
import type { FoundEventView, OutlineView, SessionView } from "../../../../common/api/session-views.ts";
import { useParam } from "../../data/address.ts";
import { get, type Page } from "../../data/api.ts";
import { useLoad } from "../../data/live.ts";
import { Empty, Loaded } from "../../parts/basics.tsx";
import { EventDetail } from "./event.tsx";

/** A row's height, which must match the style sheet. Only the visible rows are drawn. */
const ROW_PX = 52;
const SPARE_ROWS = 10;
const STRETCH = 20_000;
const MAX_FOUND = 200;
const TYPING_MS = 250;
const CLOCK = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
  second: "2-digit",
});

/**
 * A session's events, initially scrolled to the end. The chosen event, the search and the source are kept in the
 * address, under names that start with `prefix`.
 */
export function Timeline({ session, prefix }: { session: SessionView; prefix: string }) {
  const { id } = session;
  const [event, setEvent] = useParam(`${prefix}event`);
  const picked = Math.floor(Number(event)) || undefined;
  const choose = (seq: number) => setEvent(String(seq));
  const [from, setFrom] = useState(
    Math.max(0, Math.min(session.lastSeq - STRETCH, (picked ?? Number.POSITIVE_INFINITY) - 1)),
  );
  const [source, setSource] = useParam(`${prefix}source`);
  const [typed, setTyped] = useParam(`${prefix}q`);
  const [words, setWords] = useState(typed.trim());
  useEffect(() => {
    const pause = setTimeout(() => setWords(typed.trim()), TYPING_MS);
    return () => clearTimeout(pause);
  }, [typed]);

  // A log only grows, so what has been read is never read again.
  const outline = useLoad<OutlineView[]>(`${id} ${from}`, async (known = []) => {
    for (let events = known; ; ) {
      const { items, next } = await get<Page<OutlineView>>(
        `/sessions/${id}/outline?after=${events.at(-1)?.seq ?? from}`,
      );
      if (items.length > 0) events = events.concat(items);
      if (!next) return events;
    }
  });
  const found = useLoad(
    `${id} ${words}`,
    async () =>
      words
        ? (
            await get<Page<FoundEventView>>(`/events?session=${id}&limit=${MAX_FOUND}&q=${encodeURIComponent(words)}`)
          ).items.reverse()
        : null,
    false,
  );
  // For a fork, select its latest reply by default, since that is what the owner came to see.
  const chosen = picked ?? (session.fork && outline.value?.findLast((event) => event.source === "reply")?.seq);
  const sources = useMemo(() => [...new Set(outline.value?.map((event) => event.source))].sort(), [outline.value]);
  const shown = useMemo(() => {
    const events = outline.value;
    if (!events || found.value === undefined) return undefined;
    const matches = found.value?.map(({ seq, at, kind, snippet }) => ({
      seq,
      at,
      source: kind,
      ...events[seq - (events[0]?.seq ?? 0)],
      text: snippet,
    }));
    return (matches ?? events).filter((event) => !source || event.source === source);
  }, [outline.value, found.value, source]);

  return (
    <div class="timeline">
      <div class="stack">
        <div class="row tight">
          <input
            type="search"
            aria-label="Search the events"
            placeholder="Search"
            maxLength={200}
            value={typed}
            onInput={({ currentTarget }) => setTyped(currentTarget.value)}
          />
          <select aria-label="Source" value={source} onChange={({ currentTarget }) => setSource(currentTarget.value)}>
            <option value="">All sources</option>
            {sources.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </div>
        <Loaded from={{ value: shown, error: outline.error ?? found.error }}>
          {(events) =>
            events.length > 0 ? (
              <Rows key={`${words} ${source}`} events={events} chosen={chosen} choose={choose} />
            ) : (
              <Empty>No event matches.</Empty>
            )
          }
        </Loaded>
        <p class="row muted" role="status">
          {shown &&
            `${counted(shown.length, "event")}${found.value?.length === MAX_FOUND ? ", the newest that match" : ""}`}
          {from > session.prunedSeq && (
            <button type="button" onClick={() => setFrom(Math.max(0, from - STRETCH))}>
              Load earlier
            </button>
          )}
        </p>
      </div>
      {chosen ? (
        <EventDetail key={chosen} session={session} seq={chosen} />
      ) : (
        <Empty icon="trajectory" title="Choose an event">
          A reply shows its exact request, and can be forked.
        </Empty>
      )}
    </div>
  );
}

function Rows({
  events,
  chosen,
  choose,
}: {
  events: OutlineView[];
  chosen: number | undefined;
  choose(seq: number): void;
}) {
  const list = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const index = useMemo(() => events.findIndex(({ seq }) => seq === chosen), [events, chosen]);
  const name = useId();
  const rowId = (seq: number) => `${name}-${seq}`;
  function reveal(row: number) {
    const box = list.current;
    if (!box) return;
    box.scrollTop = Math.min(row * ROW_PX, Math.max(box.scrollTop, (row + 1) * ROW_PX - box.clientHeight));
    setTop(box.scrollTop);
  }
  useLayoutEffect(() => reveal(index < 0 ? events.length : index), []);

  const height = list.current?.clientHeight ?? innerHeight;
  function move(event: KeyboardEvent) {
    const page = Math.floor(height / ROW_PX);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -events.length, End: events.length }[
      event.key
    ];
    if (!step) return;
    event.preventDefault();
    const row = Math.max(0, Math.min(events.length - 1, (index < 0 ? events.length : index) + step));
    reveal(row);
    choose(events[row]?.seq ?? 0);
  }
  const start = Math.max(0, Math.floor(top / ROW_PX) - SPARE_ROWS);
  const drawn = events.slice(start, start + Math.ceil(height / ROW_PX) + 2 * SPARE_ROWS);
  const active = drawn.find(({ seq }) => seq === chosen);
  return (
    <div
      ref={list}
      class="rows"
      role="listbox"
      aria-label="Events"
      tabIndex={0}
      aria-activedescendant={active && rowId(active.seq)}
      onKeyDown={move}
      onScroll={({ currentTarget }) => setTop(currentTarget.scrollTop)}
    >
      <div role="presentation" style={{ height: `${events.length * ROW_PX}px`, paddingTop: `${start * ROW_PX}px` }}>
        {drawn.map(({ seq, at, source, text, call }, offset) => (
          // biome-ignore lint/a11y/useKeyWithClickEvents lint/a11y/useFocusableInteractive: the list has the focus and takes the keys
          <div
            key={seq}
            id={rowId(seq)}
            role="option"
            class={call ? "of-program" : undefined}
            aria-selected={seq === chosen}
            aria-posinset={start + offset + 1}
            aria-setsize={events.length}
            onClick={() => choose(seq)}
          >
            <span class="muted clip">
              <strong data-source={source}>{call ? `${source} ${call}` : source}</strong> · {seq} ·{" "}
              {CLOCK.format(new Date(at))}
            </span>
            <span class="clip">{text}</span>
          </div>
        ))}
      </div>
    </div>
  );
}
