import type { Generated } from "kysely";

/** A2A's task states, without their prefix. */
export type ServedState = "SUBMITTED" | "WORKING" | "INPUT_REQUIRED" | "COMPLETED" | "FAILED" | "CANCELED" | "REJECTED";

export interface A2aTables {
  /**
   * A request from an A2A client to this brain. It covers part of one thread, and all the work that follows from it.
   */
  servedTasks: {
    id: string;
    /** Identifies the token that sent it. */
    caller: string;
    contextId: string;
    threadId: string;
    /**
     * The task's messages are those of the thread after `afterPosition`, up to `lastPosition`. `lastPosition` is null
     * while the task is open.
     */
    afterPosition: number;
    lastPosition: number | null;
    /** The state when a client last asked for it. */
    state: ServedState;
    /** The task's latest status text: progress, a question or the answer. */
    note: string;
    createdAt: number;
    updatedAt: number;
  };
  /** A task that the Router has handed to another agent. */
  remoteTasks: {
    id: string;
    agent: string;
    title: string;
    threadId: string;
    state: "working" | "waiting_user" | "cancelling" | "ended";
    /** Null unless it has ended with no result. */
    outcome: "failed" | "cancelled" | null;
    /** The other agent's own ids. */
    theirTaskId: string | null;
    theirContextId: string | null;
    /** A digest of the last status that the Router was told of. */
    told: Generated<string>;
    /** When the owner last wrote to it. */
    askedAt: number;
    dueAt: number;
    failingSince: number | null;
    /** The thread has been told that the agent can't be reached. */
    warned: Generated<0 | 1>;
  };
  /** Messages whose delivery to the other agent isn't confirmed. One with `begun` set may have reached it. */
  remoteMessages: { id: Generated<number>; taskId: string; messageId: string; text: string; begun: Generated<0 | 1> };
  /** The triggers that asked for a remote task, and those that hold its answers. */
  remoteTaskTriggers: { taskId: string; triggerId: string; isAnswer: 0 | 1 };
}
