/**
 * Keeps the page current. A feed entry is only a signal to reload. Views then load their whole state, so no update can
 * be missed or applied twice.
 */
import { useEffect, useRef, useState } from "preact/hooks";
import { followFeed } from "../../../clients/typescript/feed.ts";
import type { FeedOptions, LiveEntry } from "../../../clients/typescript/types.ts";
import { client, get, isRefusal, messageOf } from "./api.ts";

const GATHER_MS = 150;
/**
 * How often to check the connection and refresh. A page can't see a socket's pings, and the feed omits some changes.
 */
const CHECK_MS = 10_000;

const changes = new EventTarget();
let gathering: number | undefined;

export function refresh(): void {
  if (gathering !== undefined) return;
  gathering = window.setTimeout(() => {
    gathering = undefined;
    changes.dispatchEvent(new Event("change"));
  }, GATHER_MS);
}

/** Calls `receive` with each feed entry, and reconnects after any outage. Returns a function that stops watching. */
export function watchFeed(
  options: FeedOptions & { onConnected?(): void },
  receive: (entry: LiveEntry) => void,
): () => void {
  const stop = new AbortController();
  async function follow() {
    for await (const entry of followFeed(client, { ...options, signal: stop.signal, patienceMs: Infinity }))
      receive(entry);
  }
  void follow();
  return () => stop.abort();
}

/** Follows the feed while the component is mounted. Returns whether the connection is lost. */
export function useFeed(): boolean {
  const [isLost, setLost] = useState(false);
  useEffect(() => {
    let isOver = false;
    const refreshIfShown = () => document.hidden || refresh();
    function onConnected() {
      setLost(false);
      refreshIfShown();
    }
    function onLost() {
      setLost(true);
      // A socket doesn't say why it was refused. A request finds out whether the sign-in has ended.
      get("/model").catch(() => {});
    }
    const connect = () => watchFeed({ onConnected, onLost }, refreshIfShown);
    let drop = connect();
    function reconnect() {
      if (isOver) return;
      drop();
      onLost();
      drop = connect();
    }
    function check() {
      if (!document.hidden) client.get("/livez", { silenceMs: CHECK_MS / 2 }).then(refresh, reconnect);
    }
    const checking = setInterval(check, CHECK_MS);
    document.addEventListener("visibilitychange", check);
    return () => {
      isOver = true;
      drop();
      clearInterval(checking);
      document.removeEventListener("visibilitychange", check);
    };
  }, []);
  return isLost;
}

export interface Resource<Value> {
  value?: Value;
  error?: string;
  /** The brain was reached, and answered with the error. */
  isRefused?: boolean;
}

/**
 * Calls `load` now, and again after every change unless `isLive` is false. Loads never overlap. `load` receives its
 * previous result.
 */
export function useLoad<Value>(
  key: string,
  load: (last: Value | undefined) => Promise<Value>,
  isLive = true,
): Resource<Value> {
  const [state, setState] = useState<Resource<Value> & { key?: string }>({});
  const latest = useRef(load);
  latest.current = load;
  useEffect(() => {
    let value: Value | undefined;
    let [isWanted, isLoading, isOver] = [false, false, false];
    async function run() {
      isWanted = isLive || (value === undefined && !isLoading);
      if (isLoading) return;
      isLoading = true;
      while (isWanted && !isOver) {
        isWanted = false;
        let failed = {};
        try {
          value = await latest.current(value);
        } catch (error) {
          failed = { error: messageOf(error), isRefused: isRefusal(error) };
        }
        if (!isOver) setState({ key, value, ...failed });
      }
      isLoading = false;
    }
    void run();
    changes.addEventListener("change", run);
    return () => {
      isOver = true;
      changes.removeEventListener("change", run);
    };
  }, [key, isLive]);
  return state.key === key ? state : {};
}

export const useGet = <Value>(path: string, isLive = true) => useLoad<Value>(path, () => get(path), isLive);
