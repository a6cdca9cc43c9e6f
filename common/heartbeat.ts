const SILENT_BEATS = 2.5;

export interface Heartbeat {
  /** Call on every frame from the other side. */
  heard(): void;
  stop(): void;
}

/** Calls `beat` at each interval, and `silent` once if nothing is heard for two and a half intervals. */
export function startHeartbeat(intervalMs: number, on: { beat(): void; silent(): void }): Heartbeat {
  const beats = setInterval(on.beat, intervalMs);
  const silence = setTimeout(() => {
    stop();
    on.silent();
  }, intervalMs * SILENT_BEATS);
  let stopped = false;
  function stop() {
    stopped = true;
    clearInterval(beats);
    clearTimeout(silence);
  }
  return {
    heard() {
      if (!stopped) silence.refresh();
    },
    stop,
  };
}
