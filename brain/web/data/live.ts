/**
 * Keeps the page current. The feed only says that it is worth reading again, and views read whole states, so there is
 * nothing to miss or to apply twice.
 */
import { useEffect, useRef, useState } from "preact/hooks";
import { ApiError, get, messageOf } from "./api.ts";

const RETRY_MS = 1000;
const GATHER_MS = 150;
/** A page can't see a socket's pings, and not everything is in the feed. */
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

/** Follows the feed for as long as its component lives, and gives whether that is lost. */
export function useFeed(): boolean {
  const [isLost, setLost] = useState(false);
  useEffect(() => {
    let socket: WebSocket;
    let retry: number | undefined;
    function connect() {
      socket = new WebSocket(`${location.origin.replace("http", "ws")}/v1/feed`);
      socket.onclose = lose;
      socket.onmessage = () => {
        setLost(false);
        if (!document.hidden) refresh();
      };
    }
    function drop() {
      clearTimeout(retry);
      socket.onclose = null;
      socket.onmessage = null;
      socket.close();
    }
    function lose() {
      drop();
      setLost(true);
      // A socket doesn't say why it was refused. A request finds out whether the sign-in has ended.
      get("/model").catch(() => {});
      retry = window.setTimeout(connect, RETRY_MS);
    }
    function check() {
      if (!document.hidden) fetch("/healthz", { signal: AbortSignal.timeout(CHECK_MS / 2) }).then(refresh, lose);
    }
    connect();
    const checking = setInterval(check, CHECK_MS);
    document.addEventListener("visibilitychange", check);
    return () => {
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

/** Loads now, and after every change unless `isLive` is false, one load at a time. `load` is given what it last gave. */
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
          failed = { error: messageOf(error), isRefused: error instanceof ApiError && error.status !== undefined };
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
