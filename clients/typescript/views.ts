/** The API's shapes that the clients give out. The build writes them as plain types, and scripts/api-types.js as Python's. */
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
