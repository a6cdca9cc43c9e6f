import manifest from "../package.json" with { type: "json" };

export const RELEASE: string = manifest.version;

interface VersionRange {
  oldest: number;
  newest: number;
  release: string;
}

/** The versions of the link protocol that this release speaks. */
export const LINK_VERSIONS: VersionRange = { oldest: 1, newest: 1, release: RELEASE };

/** The version of the folder program that this release's daemon has, and that its brain needs. */
export const FOLDER_VERSION = 1;

/** Says which side to upgrade when the two share no version. */
export function versionMismatch(
  brain: VersionRange,
  daemon: VersionRange = { oldest: 0, newest: 0, release: "" },
): string | undefined {
  const behind = daemon.newest < brain.oldest ? "daemon" : brain.newest < daemon.oldest ? "brain" : undefined;
  if (!behind) return undefined;
  const speaks = ({ release, oldest, newest }: VersionRange) =>
    `(${release.slice(0, 40) || "unknown release"}) speaks protocol ${oldest === newest ? newest : `${oldest} to ${newest}`}`;
  return `The brain ${speaks(brain)} and the daemon ${speaks(daemon)}. Upgrade the ${behind}.`;
}
