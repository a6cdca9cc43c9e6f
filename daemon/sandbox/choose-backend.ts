import { Problem } from "../../common/problem.ts";
import type { Backend, ProxyAccess } from "./backend.ts";
import { bubblewrap } from "./linux/bubblewrap.ts";
import { seatbelt } from "./macos/seatbelt.ts";

/** Where a job finds a folder of Farhand's own, given where it would best be. Only Linux can move it there. */
export const placeOf = (source: string, wanted: string) => (process.platform === "linux" ? wanted : source);

/** `folder` is the caller's own, and is removed when it ends. */
export function chooseBackend(folder: string, proxy: ProxyAccess): Backend {
  if (process.platform === "linux") return bubblewrap(folder, proxy);
  if (process.platform === "darwin") return seatbelt(folder, proxy);
  throw new Problem(
    "Farhand has a sandbox only on Linux and macOS.",
    "On Windows, run the daemon in WSL 2 to get one.",
  );
}
