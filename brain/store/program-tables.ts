import type { Generated } from "kysely";

/** Tables for running programs. A program's rows are deleted when it ends, and the session's log keeps the record. */
export interface ProgramTables {
  programs: {
    id: string;
    taskId: string;
    /** The Worker's call that began it. */
    replySeq: number;
    callIndex: number;
    /** A write or edit job that must succeed before the program starts. */
    waitsFor: string | null;
    /** How many inputs the program has, and how many of them it has been run on. */
    inputs: Generated<number>;
    seen: Generated<number>;
    /** How many calls the program had made after `seen` inputs, and the hash of those calls. */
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
