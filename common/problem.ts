/** A failure that a person can act on. Its message gives the cause and the remedy, and is shown with no stack trace. */
export class Problem extends Error {
  constructor(cause: string, remedy?: string) {
    super(remedy ? `${cause}\n${remedy}` : cause);
  }
}

export function messageOf(error: unknown): string {
  // Node reports a failure to reach each address of a host as one error with no message of its own.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or driver error, such as "ENOENT". */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
