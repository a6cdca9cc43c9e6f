/** The notes about autorun files that are added to a job's `reason`. */

const MAX_NAMED = 10;

const quoted = (path: string) => JSON.stringify(path);

function firstFew(items: string[]): string {
  const rest = items.length - MAX_NAMED;
  return items.slice(0, MAX_NAMED).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

export function heldNote(moves: [held: string, path: string][]): string {
  return (
    "Sandbox: the owner's tools would run or obey these new files by themselves, outside the sandbox, so they are held for review: " +
    `${firstFew(moves.map(([held, path]) => `${quoted(path)} is now ${quoted(held)}`))}. ` +
    "Don't make them again. The machine's owner can read them, and put one in force with `farhand-daemon put-back PATH`."
  );
}

export function changedNote(paths: string[]): string {
  return (
    "Sandbox: what the owner's tools run by themselves, outside the sandbox, was made or replaced while this job ran: " +
    `${firstFew(paths.map(quoted))}. The machine's owner should read that before working there, unless the change is theirs.`
  );
}

export function unsearchedNote(folders: string[]): string {
  return (
    `Sandbox: these folders became too large, too deep or unreadable while this job ran: ${firstFew(folders.map(quoted))}. ` +
    "They couldn't be searched for new hooks and tools' settings, so the machine's owner should look before working there."
  );
}
