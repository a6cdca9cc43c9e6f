/**
 * Loaded into a brain, it watches the messages to and from PostgreSQL, and prints a line for each transaction with how long it
 * held each lock: from the answer to the statement that took it, until the answer to the commit or rollback.
 */
import { Socket } from "node:net";

const PORT = Number(new URL(process.env.FARHAND_DATABASE_URL).port);
const LOCKS = {
  machine: /pg_advisory_xact_lock_shared/,
  global: /pg_advisory_xact_lock\(\d+\)/,
  spend: /^insert into "spend"/,
  feed: /^update "counters"/,
};
const READY_FOR_QUERY = Buffer.from("Z\0\0\0\x05");

const watched = new WeakMap();

function watch(socket) {
  const state = { prepared: new Map(), statement: "", takenAt: {} };
  socket.prependListener("data", (data) => {
    if (!data.subarray(-6, -1).equals(READY_FOR_QUERY)) return;
    const now = performance.now();
    for (const [lock, pattern] of Object.entries(LOCKS)) if (pattern.test(state.statement)) state.takenAt[lock] ??= now;
    if (!/^(commit|rollback)$/.test(state.statement)) return;
    const held = Object.entries(state.takenAt).map(([lock, at]) => [lock, now - at]);
    process.stderr.write(`locks held ${JSON.stringify(Object.fromEntries(held))}\n`);
    state.takenAt = {};
  });
  watched.set(socket, state);
  return state;
}

const { write } = Socket.prototype;
Socket.prototype.write = function (message, ...rest) {
  if (this.remotePort === PORT && Buffer.isBuffer(message)) {
    const state = watched.get(this) ?? watch(this);
    const [kind, [first, second]] = [String.fromCharCode(message[0]), message.toString("latin1", 5, 400).split("\0")];
    if (kind === "Q") state.statement = first;
    if (kind === "P") state.prepared.set(first, second);
    if (kind === "B") state.statement = state.prepared.get(second);
  }
  return write.call(this, message, ...rest);
};
