interface Answerable {
  id: string;
  machine: string;
  kind: "job" | "host";
  relayable: boolean;
}

/** The exact commands that answer an approval, and where to type them. */
export function howToAnswer({ id, machine, kind, relayable }: Answerable): string {
  const program = relayable ? "farhand" : "farhand-daemon";
  const approve = `\`${program} approve ${id}${kind === "host" ? " --task" : ""}\``;
  const always =
    kind === "host" ? ` To allow the host for good, run \`farhand-daemon approve ${id} --always\` on ${machine}.` : "";
  return `${relayable ? "Run" : `On ${machine}, run`} ${approve} or \`${program} deny ${id}\`; \`${program} approvals\` shows it in full.${always}`;
}
