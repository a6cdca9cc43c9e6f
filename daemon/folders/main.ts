export { addOverlay } from "../policy/overlay-record.ts";
export { checkpointFolder } from "../policy/own-folder.ts";
export { borrowedObjects } from "./borrow-objects.ts";
