import type { Generated } from "kysely";

/** Programs that are running. Their rows go when they end, and the session's log keeps the record. */
export interface ProgramTables {
  programs: {
    id: string;
    taskId: string;
    /** The Worker's call that began it. */
    replySeq: number;
    callIndex: number;
    /** A write or edit that must go through before it starts. */
    waitsFor: string | null;
    /** How many inputs it has, and how many of them it has been run on. */
    inputs: Generated<number>;
    seen: Generated<number>;
    /** How many calls it had made by then, and their hash. */
    calls: Generated<number>;
    digest: Generated<string>;
    /** When its next timer is due. */
    wakeAt: number | null;
  };
  /** As JSON: a program's source at position 0, and then its inputs. */
  programInputs: { programId: string; position: number; body: string };
  /** A program's calls that have no result yet. `seq` is the call's event. */
  programCalls: { taskId: string; seq: number; programId: string; number: number };
}
