/** Limits that both ends of the link rely on. The .proto files state them too. */

export const MAX_FRAME_BYTES = 4 * 1024 * 1024;
/** The size of an excerpt's head, and of its tail. */
export const EXCERPT_END_BYTES = 32 * 1024;
export const MAX_CHUNK_BYTES = 256 * 1024;
export const MAX_OPEN_FETCHES = 64;
export const MAX_FETCH_WAIT_MS = 10_000;
export const MAX_REASON_LENGTH = 2000;
export const MAX_SUMMARY_LENGTH = 200;
/** Linux refuses a single argument over 128 KiB. */
export const MAX_COMMAND_BYTES = 100 * 1024;

/** Job, scope and journal ids. They become file names, so nothing else is accepted. */
export const ID_PATTERN = /^[\w-]{1,64}$/;
export const MACHINE_NAME_PATTERN = /^[A-Za-z0-9][\w.-]{0,62}$/;
export const MACHINE_NAME_RULE =
  "up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit";
/** A secret's name becomes an environment variable. */
export const SECRET_NAME_PATTERN = /^[A-Za-z_]\w{0,63}$/;
export const SECRET_NAME_RULE = "up to 64 letters, digits and underscores, not starting with a digit";
export const MCP_NAME_PATTERN = /^[A-Za-z][\w-]{0,31}$/;
export const MCP_NAME_RULE = "up to 32 letters, digits, dashes and underscores, starting with a letter";
export const MAX_TERMINAL_SIZE = 1000;
/** The limit on open approvals of jobs. Approvals of hosts have a separate limit of the same size. */
export const MAX_OPEN_APPROVALS = 64;
/** How many other workspace folders a job in a clone may read. */
export const MAX_READABLE_FOLDERS = 100;
/** The limit for each machine. */
export const MAX_PROJECTS = 5000;
export const MAX_PROJECT_PATH_BYTES = 500;
export const MAX_ATTACHMENT_BYTES = 25 * 1024 * 1024;
/** The largest image that a model is shown. In base64, this is Anthropic's limit of 5 MB. */
export const MAX_IMAGE_BYTES = 3_750_000;
/** The limit for each message. */
export const MAX_ATTACHMENTS = 10;
/** The start of a job's `reason` when it ran out of time. */
export const TIMED_OUT = "Timed out";
/** Part of a command's `reason` when it was refused a host. The brain counts such refusals. */
export const HOST_NOT_APPROVED = "the policy doesn't list it, and it wasn't approved";
/** How the folder program says that a task's changes conflict with the owner's. */
export const CONFLICT_EXIT_CODE = 3;
