/** The API types that the clients expose. scripts/api-types.js writes them as plain TypeScript and Python types. */
export type { ApprovalView } from "../../common/api/approval-views.ts";
export type { FeedEntry } from "../../common/api/feed-views.ts";
export type { ReviewView } from "../../common/api/review-views.ts";
export type {
  FileView,
  JobView,
  MachineView,
  MessageView,
  ProgressView,
  ReceiptView,
  TaskView,
} from "../../common/api/views.ts";
