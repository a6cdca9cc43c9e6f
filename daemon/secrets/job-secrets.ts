import { randomBytes } from "node:crypto";
import { Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import type { Policy, SecretRule } from "../policy/policy.ts";
import { checkSecretName, checkSecretValue } from "./rules.ts";
import { withStore } from "./store.ts";

export interface JobSecret {
  name: string;
  value: string;
  /** What the job holds in the value's place, unless the secret is exposed. */
  placeholder: string;
  /** As it stood when the value was read. */
  rule: SecretRule;
}

/** The secret's rule, if the policy lets a job of this trust use it. For "ask", the job was approved before its launch. */
export function ruleFor(policy: Policy, name: string, trust: Trust): SecretRule | undefined {
  const rule = Object.hasOwn(policy.secrets, name) ? policy.secrets[name] : undefined;
  return rule?.outsiders || trust === Trust.OWNER ? rule : undefined;
}

/**
 * Reads the values for one job. No value is kept between jobs, so locking the keychain takes effect for the next job.
 */
export async function loadJobSecrets(
  paths: StatePaths,
  policy: Policy,
  job: { secrets: string[]; trust: Trust },
): Promise<JobSecret[]> {
  const wanted = [...new Set(job.secrets)].map((name) => {
    checkSecretName(name);
    const rule = ruleFor(policy, name, job.trust);
    if (!rule) throw new Problem(`This machine has no secret ${name} for this job.`, "Run the command without it.");
    return { name, rule };
  });
  const secrets: JobSecret[] = [];
  for (const kind of new Set(wanted.map(({ rule }) => rule.store))) {
    await withStore(paths, kind, async (store) => {
      for (const { name, rule } of wanted.filter(({ rule }) => rule.store === kind)) {
        const value = await store.get(name);
        if (value === undefined) {
          throw new Problem(
            `The ${kind} store has no value for the secret ${name}.`,
            `The machine's owner can give it one with \`farhand-daemon secret set ${name}\`.`,
          );
        }
        checkSecretValue(name, value);
        secrets.push({ name, value, rule, placeholder: `farhand_placeholder_${randomBytes(16).toString("hex")}` });
      }
    });
  }
  return secrets.sort((a, b) => job.secrets.indexOf(a.name) - job.secrets.indexOf(b.name));
}
