import { DEFAULT_APPROVAL_TIMEOUT_SECONDS, DEFAULT_MAX_JOBS, DEFAULT_TIMEOUT_SECONDS } from "./policy.ts";

/** What a new policy.toml starts as: every setting at its default. */
export const POLICY_TEMPLATE = `# What this machine lets its brain do. Only you change this file; a running daemon picks up edits at once.
# After a mistake new jobs wait until it is corrected, and \`farhand-daemon status\` says what is wrong.

# The folders that jobs may work in. The first is the default.
workspaces = [
]

# The sandbox: "read-only", "workspace", "full" (unconfined), or one of yours in profiles/NAME.toml beside this file.
# A job may ask for a stricter profile. A laxer one needs your approval.
profile = "workspace"

# Files in a workspace that jobs can neither read nor overwrite, as in .gitignore: "*.sqlite" or "shop/payroll".
# The usual credential files, such as .env and private keys, are hidden too. "!" makes an exception: "!.env.test".
hidden = [
]

# Hosts that jobs may reach, as HOST, HOST:PORT or *.DOMAIN. You are asked about any other.
# An exact name or address in this list may be a loopback or private one. \`farhand-daemon allow\` adds to it.
hosts = [
]

# The same, but never at a loopback or private address. Pairing and \`approve --always\` add to it.
public_hosts = [
]

# Who may answer a request for approval: only someone at this "machine", or also you through the "brain".
# With "brain", whoever controls the brain can approve any host, any secret's use and any confined profile.
approvals = "machine"

# Whether an answer through the brain may also approve an unconfined job, which has your whole account.
brain_approves_unconfined = false

# Whether jobs run unconfined without asking, where no sandbox works or the profile above is "full".
allow_unconfined = false

# A request that nobody answers for this long is refused.
approval_timeout_seconds = ${DEFAULT_APPROVAL_TIMEOUT_SECONDS}

# How many commands run at once. The rest wait their turn.
max_jobs = ${DEFAULT_MAX_JOBS}

# A command is stopped after this long. It may ask for less.
timeout_seconds = ${DEFAULT_TIMEOUT_SECONDS}

# A command is stopped when it passes one of these limits. Left out, each follows this machine's size, and
# \`farhand-daemon status\` shows it. The totals are for all commands together, and each thread counts as a process.
#   max_memory_mb = 8192
#   max_total_memory_mb = 12288
#   max_processes = 4096
#   max_total_processes = 8192
#   min_free_disk_mb = 1024      # what commands must leave free on each disk that they write to

# Whether to keep this machine from falling asleep while a command runs. Closing a laptop's lid still puts it to sleep.
keep_awake = false

# Which of its tasks' servers the brain may connect to, for previews: "off", "sandboxed" or "all". Left out, it is
# "sandboxed", unless the settings above let the brain run unconfined jobs.
#   previews = "sandboxed"

# Jobs get none of your SSH keys until you run \`farhand-daemon ssh allow USER@HOST\` or \`farhand-daemon ssh sign\`.
# Those add the tables [ssh."USER@HOST"] and [signing], which hold only public keys and paths.

# An MCP server that Workers may use. It runs as any command does: sandboxed, and with placeholders for its secrets.
# The brain is told the command, so keep keys out of it.
#   [mcp.NAME]
#   command = "npx -y @example/mcp-server"
#   secrets = ["EXAMPLE_TOKEN"]

# \`farhand-daemon secret set\` adds a table like this one for each secret. Values are never in this file.
#   [secrets.NAME]
#   hosts = ["api.example.com"]  # where it may be sent; jobs may reach these hosts
#   store = "keychain"           # or "file"
#   methods = ["GET"]            # left out: any
#   paths = ["/repos/acme/"]     # left out: any
#   approval = false             # true: each job that names it asks you first
#   outsiders = "ask"            # for tasks that rest on an outsider's word; true: unasked, false: never
#   exposed = false              # true: the job gets the value itself, after your approval
`;
