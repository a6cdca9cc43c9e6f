import type { Generated } from "kysely";

/** A2A's task states, without their prefix. */
export type ServedState = "SUBMITTED" | "WORKING" | "INPUT_REQUIRED" | "COMPLETED" | "FAILED" | "CANCELED" | "REJECTED";

export interface A2aTables {
  /** What an A2A client has asked of this brain: a stretch of one thread, with all the work that it causes. */
  servedTasks: {
    id: string;
    /** Identifies the token that sent it. */
    caller: string;
    contextId: string;
    threadId: string;
    /** Its messages are the thread's after the first position, up to the second. That is null while the task is open. */
    afterPosition: number;
    lastPosition: number | null;
    /** As it was when a client last looked. */
    state: ServedState;
    /** The latest word on it: progress, a question or the answer. */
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
    /** The other agent's own ids. */
    theirTaskId: string | null;
    theirContextId: string | null;
    /** A digest of the last status that the Router was told of. */
    told: Generated<string>;
    /** When the owner last wrote to it. */
    askedAt: number;
    dueAt: number;
    failingSince: number | null;
    /** The thread knows that the agent can't be reached. */
    warned: Generated<0 | 1>;
  };
  /** Messages that the other agent isn't known to have. One that has `begun` may have reached it. */
  remoteMessages: { id: Generated<number>; taskId: string; messageId: string; text: string; begun: Generated<0 | 1> };
  /** The triggers that asked for a remote task, and those that hold its answers. */
  remoteTaskTriggers: { taskId: string; triggerId: string; isAnswer: 0 | 1 };
}
