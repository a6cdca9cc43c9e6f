import { createHash } from "node:crypto";
import { INSTALLER_PATH } from "../../common/daemon-package.ts";
import type { PublicAddresses } from "./pairing.ts";

/**
 * The command that installs the daemon on a machine that has only Node, and pairs it as a service. It asks every
 * address for the installer, and runs the first answer that has the right checksum, so no HTTPS certificate needs to be
 * trusted. It also tries curl, because Node's own client ignores HTTPS_PROXY.
 *
 * sh, zsh and PowerShell must all read the script literally, so it contains none of these: " $ ` \ !
 */
export function installLine(installer: Uint8Array, invite: string, { addresses, url }: PublicAddresses): string {
  const checksum = createHash("sha256").update(installer).digest("hex");
  const urls = [url.replace(/\/+$/, ""), ...addresses.map((address) => `https://${address}`)];
  const script = `
    Promise.any([${urls.map(literal)}].flatMap(u=>[
      new Promise((y,n)=>require(u.split(':')[0]).get(u+='${INSTALLER_PATH}',
        {rejectUnauthorized:false,signal:AbortSignal.timeout(3e4)},r=>y(r.toArray().then(Buffer.concat))).on('error',n)),
      util.promisify(child_process.execFile)('curl',['-fsSkm30','--no-alpn',u]).then(r=>r.stdout)
    ]).map(p=>p.then(b=>
      require('crypto').createHash('sha256').update(b).digest('hex')=='${checksum}'?b:Promise.reject('Wrong checksum.')
    ))).then(b=>eval(''+b),e=>{
      console.error([...e.errors,'No installer came from the brain. Check its address, and make a new invite.'].join(os.EOL));
      process.exit(1)
    })`;
  return `node -e "${script.replace(/\n\s*/g, "")}" ${invite}`;
}

function literal(url: string): string {
  const encoded = (character: string) => Buffer.from(character).toString("hex").replace(/../g, "%$&");
  return `'${url.replace(/^https?/i, (scheme) => scheme.toLowerCase()).replace(/[^\w:/.[\]%~@-]/gu, encoded)}'`;
}
