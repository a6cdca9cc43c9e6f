/** The bounds of a program. docs/programs.md lists them. */

const MIB = 2 ** 20;

export const MAX_CODE_LENGTH = 100_000;
/** How many programs one task may run at the same time. */
export const MAX_PROGRAMS = 4;
/** Processor time. Waiting for a call or a timer takes none. */
export const MAX_BUSY_MS = 5000;
export const MAX_MEMORY_BYTES = 64 * MIB;
export const MAX_CALLS = 2000;
/** The same as a turn's limit. Further calls wait for a free slot. */
export const MAX_OPEN_CALLS = 32;
export const MAX_TIMERS = 10_000;
export const MAX_TIMER_MS = 24 * 60 * 60_000;
export const MAX_ARGUMENTS_LENGTH = 2 * MIB;
/** The arguments and results of all its calls together. */
export const MAX_EXCHANGED_LENGTH = 32 * MIB;
/** The limit for one command's output, or one MCP tool's result. */
export const MAX_OUTPUT_BYTES = MIB;
export const MAX_RESULT_LENGTH = 24_000;
export const MAX_PRINTED_LENGTH = 6000;
/** How much of a call's arguments or result is kept in the session's log. */
export const MAX_LOGGED_LENGTH = 1000;
