/** What every job may read of the system and the owner's toolchains. */
import { basename, delimiter, dirname, isAbsolute } from "node:path";
import type { HiddenTest } from "../../policy/hidden-names.ts";
import { expandHome } from "../../policy/policy.ts";
import { contains } from "../../policy/real-path.ts";
import { type Trace, trace } from "../../policy/trace.ts";
import { programPath } from "../../processes/programs.ts";
import { privateEntries } from "./system-secrets.ts";
import { toolchainPaths } from "./toolchains.ts";

export interface SystemSurvey {
  readable: Trace[];
  /** Files in the readable folders that must be hidden. */
  secret: string[];
}

interface Surroundings {
  userHome: string;
  /** Whether jobs can write at a real path. */
  isWritable(path: string): boolean;
  isHidden: HiddenTest;
}

export const programFolders = () => [
  ...programPath().split(delimiter).filter(Boolean),
  ...[dirname(process.execPath)].filter((folder) => basename(folder) === "bin"),
];

/** `listed` are the paths that the profile makes readable. */
export function surveySystem(listed: string[], { userHome, isWritable, isHidden }: Surroundings): SystemSurvey {
  const named = expand(listed);
  const read = [...named, ...named.flatMap(xcodeAround)];
  const real = read.map((path) => trace(path).real);
  // A link in a workspace may be a job's work, and lead anywhere.
  const isFit = ({ real, stats, links }: Trace) =>
    stats && !contains(real, userHome) && !links.some(({ path }) => isWritable(path));
  const { paths, files } = toolchainPaths(programFolders(), {
    userHome,
    isSystem: (path) => real.some((folder) => contains(folder, path)),
    isWritable,
  });
  const settings = process.platform === "win32" ? [] : ["/etc", "/usr/local/etc"].map((path) => trace(path));
  return {
    readable: [...read, ...paths].map((path) => trace(path)).filter(isFit),
    secret: [
      ...settings.flatMap(({ real, stats }) => (stats ? privateEntries(real) : [])),
      ...files.filter((file) => isHidden(basename(file), false)),
    ],
  };
}

/**
 * /usr/bin/git and similar tools run from the selected Xcode, which may have any name, and need the rest of that
 * application.
 */
function xcodeAround(path: string): string[] {
  return /^(.*\.app)\/Contents\/Developer$/.exec(trace(path).real)?.slice(1) ?? [];
}

/** Expands `~` and a leading variable in a profile's paths. A path whose variable isn't set is left out. */
export function expand(paths: string[]): string[] {
  return paths.flatMap((path) => {
    const [start, variable] = /^\$(\w+)/.exec(path) ?? [];
    if (!start || !variable) return expandHome(path);
    const value = process.env[variable];
    return value && isAbsolute(value) ? value + path.slice(start.length) : [];
  });
}
