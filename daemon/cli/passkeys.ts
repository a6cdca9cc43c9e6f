import { printListing } from "../../common/command-line.ts";
import type { Passkey } from "../../common/gen/farhand/v1/passkey_pb.ts";
import { linkService } from "../../common/grpc.ts";
import { isoTime } from "../../common/iso-time.ts";
import { passkeyFlaw } from "../../common/passkey-check.ts";
import {
  MAX_PASSKEY_NAME_LENGTH,
  MAX_PASSKEYS,
  PASSKEY_WARNING,
  passkeyCode,
  readPasskeyCode,
} from "../../common/passkeys.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { visibleLine } from "../../common/visible.ts";
import { distrustPasskey, trustedPasskeys, trustPasskey } from "../approvals/passkeys.ts";
import { type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { callBrain } from "../link/client.ts";
import { addressesOf, type Identity, requireIdentity } from "../link/identity.ts";
import { runningDaemon } from "../service/running.ts";
import { openBooks } from "./machine-state.ts";

const SEE_LIST = "`farhand-daemon passkey list` shows those that it trusts.";
const COPY_CODE = "Type all 16 characters of the code, as the device that made the passkey shows it.";

/** The brain supplies the key, but can't substitute another: the code that the owner types is derived from the key. */
export async function addPasskey(typed: string): Promise<void> {
  const code = readPasskeyCode(typed);
  if (!code) throw new Problem(`"${visibleLine(typed)}" is not a passkey's code.`, COPY_CODE);
  const paths = statePaths();
  const identity = requireIdentity(paths);
  const { journal, audit } = openBooks(paths);
  const trusted = trustedPasskeys(journal);
  if (trusted.some((passkey) => passkey.code === code))
    return console.log(`Passkey ${code} is already confirmed here.`);
  if (trusted.length >= MAX_PASSKEYS) {
    throw new Problem(`This machine already trusts ${MAX_PASSKEYS} passkeys.`, `Remove one first. ${SEE_LIST}`);
  }

  const offered = await passkeysAtBrain(paths, identity);
  const passkey = offered[(await Promise.all(offered.map(passkeyCode))).indexOf(code)];
  if (!passkey) {
    throw new Problem(
      `None of the brain's passkeys has the code ${code}, so nothing was added.`,
      `${COPY_CODE} If you did, the brain has lost or replaced that key.`,
    );
  }
  const flaw = passkeyFlaw(passkey);
  if (flaw) throw new Problem(`Can't add passkey ${code}: ${flaw}.`, "Make another in the dashboard's Settings.");
  const name = visibleLine(passkey.name).slice(0, MAX_PASSKEY_NAME_LENGTH);
  trustPasskey(journal, { ...passkey, code, name });
  audit({ kind: "passkey", event: "added", code, origin: passkey.origin });
  console.log(`The passkey "${name}" can now answer approvals for ${identity.name}, at ${passkey.origin}.`);
  console.log(`${PASSKEY_WARNING}\nTo undo this, run \`farhand-daemon passkey remove ${code}\`.`);
}

async function passkeysAtBrain(paths: StatePaths, identity: Identity): Promise<Passkey[]> {
  // A daemon that was given `--brain` knows an address that the invite didn't.
  const note = runningDaemon(paths)?.note;
  const addresses = note?.linked ? [note.address] : addressesOf(identity);
  try {
    return (await callBrain(addresses, identity, linkService.listPasskeys, {})).response.passkeys.slice(
      0,
      MAX_PASSKEYS,
    );
  } catch (error) {
    throw new Problem(
      `Can't get the passkey from the brain. ${visibleLine(messageOf(error))}`,
      "`farhand-daemon doctor` checks the way to the brain.",
    );
  }
}

export function listPasskeys({ json }: { json?: boolean }): void {
  const items = trustedPasskeys(openBooks(statePaths()).journal).map(({ code, name, origin, addedAt, usedAt }) => ({
    ...{ code, name, origin },
    addedAt: isoTime(new Date(addedAt)),
    usedAt: usedAt === null ? undefined : isoTime(new Date(usedAt)),
  }));
  printListing(items, {
    json,
    empty: "This machine trusts no passkey. Make one in the dashboard's Settings.",
    columns: {
      CODE: ({ code }) => code,
      NAME: ({ name }) => name,
      ORIGIN: ({ origin }) => origin,
      ADDED: ({ addedAt }) => addedAt,
      "LAST USED": ({ usedAt }) => usedAt ?? "never",
    },
  });
}

export function removePasskey(given: string): void {
  const { journal, audit } = openBooks(statePaths());
  const trusted = trustedPasskeys(journal);
  // Codes match first. The brain chose the names, so a name that looks like a code must not shadow that code.
  const byCode = trusted.filter(({ code }) => code === readPasskeyCode(given));
  const [passkey, another] = byCode.length > 0 ? byCode : trusted.filter(({ name }) => name === given);
  if (!passkey) throw new Problem(`This machine trusts no passkey "${visibleLine(given)}".`, SEE_LIST);
  if (another) throw new Problem(`Several passkeys are named "${passkey.name}".`, `Give the code. ${SEE_LIST}`);
  distrustPasskey(journal, passkey.code);
  audit({ kind: "passkey", event: "removed", code: passkey.code, origin: passkey.origin });
  console.log(`The passkey "${passkey.name}" no longer answers here. Remove it at your other machines too.`);
}
