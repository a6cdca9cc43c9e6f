import type { PageRequest } from "../web/page.ts";

export type McpRequest =
  | { method: "tools/list"; params: { cursor?: string | undefined }; search: string; asTypes?: boolean | undefined }
  | { method: "tools/call"; params: { name: string; arguments: Record<string, unknown> } };

/** How a job's whole output is processed, for a job whose result isn't simply shown. */
export type Reader =
  | { as: "image" }
  /** `request` is missing from a fetch that an earlier release started. */
  | { as: "page"; request?: PageRequest }
  | { as: "handover" }
  /** For a program: a command whose output is longer than the brain keeps, and one that it has stopped. */
  | { as: "output" }
  | { as: "stop" }
  | { as: "file"; path: string }
  | { as: "plugin"; path: string }
  | { as: "mcp"; server: string; serverJob: string; request: McpRequest };
