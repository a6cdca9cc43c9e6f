/**
 * The fixed rules of a Seatbelt profile, each with its reason.
 *
 * Among the rules for one operation, the last that matches wins. A rule for a single operation, such as
 * `file-read-metadata`, wins over any rule for its family, such as `file-read*`, wherever it stands.
 *
 * These are left out on purpose:
 * - `com.apple.SecurityServer` and `com.apple.securityd.xpc` would open the keychain.
 * - Launch Services, Apple events and the pasteboard would start or steer programs outside the sandbox.
 * - `com.apple.cfprefsd` and `user-preference-read` would show every application's settings, where some keep tokens.
 * - The DNS services would carry data out, past the proxy.
 * - `com.apple.bsd.dirhelper` and `com.apple.system.opendirectoryd.membership` name the owner's own temporary folder in
 *   /var/folders. Without them confstr(3) answers with TMPDIR, so `mktemp`, `xcrun` and Foundation use the scope's.
 * - Shared memory at large, the GPU and the window server are shared with the owner's applications.
 */

const CLOSED = [
  "(version 1)",
  "(deny default)",
  // What a job isn't given looks absent, as on Linux. Many tools fail on a settings file that they may not read.
  "(deny file-read* (with errno ENOENT))",
  // `deny default` leaves this open, and it shows the environment of the owner's other programs.
  "(deny process-info*)",
  // `deny default` also leaves XPC services open, and they run outside the sandbox.
  '(deny mach-lookup (xpc-service-name-prefix ""))',
  // F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a descriptor that is open only for reading.
  "(deny system-fcntl (fcntl-command 80 110))",
];

const PROCESSES = [
  // Children inherit the profile.
  "(allow process-fork process-exec)",
  // A command may stop and inspect its own processes, and no others.
  "(allow signal (target same-sandbox))",
  "(allow process-info* (target same-sandbox))",
  // Python's multiprocessing makes its locks from named semaphores.
  "(allow ipc-posix-sem)",
  // The first prefix is for Python's shared memory. OpenMP, and so PyTorch, registers itself under the second.
  '(allow ipc-posix-shm* (ipc-posix-name-prefix "/psm_") (ipc-posix-name-prefix "/__KMP_REGISTERED_LIB_"))',
  // This only makes a socket. Other rules say where it may listen and connect.
  "(allow system-socket (socket-domain AF_UNIX))",
];

const FACTS = [
  // Runtimes choose their instructions and size their thread pools by the hardware.
  '(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu."))',
  // `uname`, and checks of the system's version.
  '(allow sysctl-read (sysctl-name-prefix "kern.os") (sysctl-name "kern.version" "kern.hostname" "kern.secure_kernel"))',
  // Limits that libc, `xargs` and `getconf` ask for.
  '(allow sysctl-read (sysctl-name "kern.argmax" "kern.maxfiles" "kern.maxfilesperproc" "kern.maxproc" "kern.ngroups"))',
  // Threads need the stack's address. Installers ask whether they run under Rosetta.
  '(allow sysctl-read (sysctl-name "kern.usrstack64" "sysctl.proc_translated" "sysctl.proc_cputype"))',
  // Uptime and load, for `make -l` and Node's `os` module.
  '(allow sysctl-read (sysctl-name "kern.boottime" "vm.loadavg"))',
  // The JVM and others look up one process's name, parent and start. This gives no arguments or environment.
  '(allow sysctl-read (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp."))',
  // getifaddrs(3). Without it Node's `os.networkInterfaces()` throws, and development servers fail at their start.
  '(allow sysctl-read (sysctl-name-prefix "net.routetable."))',
  // The JVM asks about the processor with a call that counts as a write. It changes nothing.
  '(allow sysctl-write (sysctl-name "kern.grade_cputype"))',
];

const SERVICES = [
  // Names of users and groups, which git, ssh and `id` need.
  '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
  // libc learns here that the time zone or a cached name has changed.
  '(allow mach-lookup (global-name "com.apple.system.notification_center"))',
  '(allow ipc-posix-shm-read-data (ipc-posix-name "apple.shm.notification_center"))',
  // Watching a folder. Without it, every watcher in Node fails with EMFILE.
  '(allow mach-lookup (global-name "com.apple.FSEvents"))',
  // The system's proxy settings. Many Rust programs, older versions of uv among them, panic if they can't ask.
  '(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))',
];

const TERMINAL = '(regex #"^/dev/ttys[0-9]+$")';

const DEVICES = [
  // Sources of random bytes.
  '(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))',
  // /dev/tty is the job's own terminal, and /dev/fd has only descriptors that the process already holds.
  '(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (subpath "/dev/fd"))',
  // These three are links into /dev/fd, and following a link reads it.
  '(allow file-read* file-write-data (literal "/dev/stdin") (literal "/dev/stdout") (literal "/dev/stderr"))',
  // ttyname(3) searches /dev for the terminal, and Node stops at its start if it can't `fstat` its own.
  '(allow file-read-data (literal "/dev"))',
  '(allow file-read-metadata (subpath "/dev"))',
  // A job may open terminals of its own, as `script` and `expect` do.
  "(allow pseudo-tty)",
  '(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))',
  // The kernel gives this extension only for a terminal that the job made, so the owner's stay closed.
  `(allow file-read* file-write* (require-all ${TERMINAL} (extension "com.apple.sandbox.pty")))`,
  // The terminal that the keeper made has no extension, and the job needs its size and modes. This rule doesn't let the
  // job open any terminal.
  `(allow file-ioctl ${TERMINAL})`,
];

const FOLDERS = [
  // The loader lists the root at every program's start.
  '(allow file-read* (literal "/"))',
  // These are links into /private.
  '(allow file-read-metadata (literal "/etc") (literal "/tmp") (literal "/var"))',
  // macOS's bash 3.2 ignores TMPDIR for a here-document. It uses /var/tmp if that seems writable, or else the current
  // folder, which may be read-only. The file is unlinked at once. The folder can't be listed, and takes no other name.
  '(allow file-read-metadata file-write-data (literal "/private/var/tmp"))',
  '(allow file-read* file-write* (regex #"^/private/var/tmp/sh-thd[^/]*$"))',
];

export const SYSTEM_RULES = [...CLOSED, ...PROCESSES, ...FACTS, ...SERVICES, ...DEVICES, ...FOLDERS];

/**
 * Go before 1.27, and other programs that leave certificates to the system, can't use TLS without this. It gives no
 * secret from a keychain. But it fetches the addresses that a certificate names, past the proxy.
 */
export const TRUST_SERVICE = '(allow mach-lookup (global-name "com.apple.trustd.agent"))';
