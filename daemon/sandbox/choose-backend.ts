import { Problem } from "../../common/problem.ts";
import type { Backend, ProxyAccess } from "./backend.ts";
import { bubblewrap } from "./linux/bubblewrap.ts";
import { seatbelt } from "./macos/seatbelt.ts";

/** The path at which a job sees one of Farhand's own folders. Only Linux can mount it at `wanted`. */
export const placeOf = (source: string, wanted: string) => (process.platform === "linux" ? wanted : source);

/** `folder` belongs to the caller, and is removed when the caller ends. */
export function chooseBackend(folder: string, proxy: ProxyAccess): Backend {
  if (process.platform === "linux") return bubblewrap(folder, proxy);
  if (process.platform === "darwin") return seatbelt(folder, proxy);
  throw new Problem(
    "Farhand has a sandbox only on Linux and macOS.",
    "On Windows, run the daemon in WSL 2 to get one.",
  );
}
