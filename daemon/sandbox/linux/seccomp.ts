/**
 * The system calls that lead round the mounts and namespaces, as a classic BPF program:
 * - a user namespace of its own would let a job drop the mounts that keep hidden files from being renamed;
 * - the kernel's keyrings and virtual-machine sockets belong to no namespace;
 * - io_uring makes calls that no filter sees;
 * - a setuid or setgid program that root's job left behind would give root's powers to whoever ran it;
 * - a reflink fills a file with no write that the kernel counts, so a job's autorun file would pass for the owner's.
 */
import { constants } from "node:os";
import { Problem } from "../../../common/problem.ts";

type Numbers = Record<"audit" | "clone" | "unshare" | "socket" | "ioctl", number> & { keys: number[] };

const ARCHITECTURES: Record<string, Numbers> = {
  x64: { audit: 0xc000003e, clone: 56, unshare: 272, socket: 41, ioctl: 16, keys: [248, 249, 250] },
  arm64: { audit: 0xc00000b7, clone: 220, unshare: 97, socket: 198, ioctl: 29, keys: [217, 218, 219] },
};
/**
 * The calls that set a file's mode, each with the index of its mode argument. In `opens`, the flags argument comes just
 * before the mode.
 */
const MODE_CALLS: Record<string, Record<"sets" | "opens", [call: number, argument: number][]>> = {
  // chmod, fchmod, fchmodat, fchmodat2, creat, mknod and mknodat. Then open and openat.
  x64: {
    sets: [
      [90, 1],
      [91, 1],
      [268, 2],
      [452, 2],
      [85, 1],
      [133, 1],
      [259, 2],
    ],
    opens: [
      [2, 2],
      [257, 3],
    ],
  },
  arm64: {
    sets: [
      [52, 1],
      [53, 2],
      [452, 2],
      [33, 2],
    ],
    opens: [[56, 3]],
  },
};
/** Its mode is passed in memory, which a filter can't read. On ENOSYS, programs fall back to `openat`. */
const OPENAT2 = 437;
const [S_ISUID, S_ISGID, S_IXOTH] = [0o4000, 0o2000, 0o1];
/**
 * The type and number of each ioctl that gives one file another's blocks: FICLONE, FICLONERANGE, XFS's three exchanges and
 * F2FS's move. Programs then use `copy_file_range`, which shares blocks too, and is counted.
 */
const REFLINKS = [0x9409, 0x940d, 0x586d, 0x5881, 0x5883, 0xf509];
const O_CREAT_OR_TMPFILE = 0o20000100;
const IO_URING_SETUP = 425;
/** Its flags are passed in memory, which a filter can't read. On ENOSYS, the C library falls back to `clone`. */
const CLONE3 = 435;
const FIRST_X32_CALL = 0x40000000;
const CLONE_NEWUSER = 0x10000000;
const AF_VSOCK = 40;

const OFFSET = { call: 0, architecture: 4, firstArgument: 16 };
const JUMP = { equal: 0x15, atLeast: 0x35, anyBit: 0x45 };

type Instruction = [code: number, skipIfTrue: number, skipIfFalse: number, value: number];
const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const keepBits = (mask: number): Instruction => [0x54, 0, 0, mask];
const allow: Instruction = [0x06, 0, 0, 0x7fff0000];
const fail = (errno: number): Instruction => [0x06, 0, 0, 0x00050000 | errno];
const when = (test: number, value: number, ...then: Instruction[]): Instruction[] => [
  [test, 0, then.length, value],
  ...then,
];

export function seccompFilter({
  architecture = process.arch as string,
  isRoot = process.getuid?.() === 0,
  allowsReflinks = true,
} = {}): Buffer {
  const calls = ARCHITECTURES[architecture];
  if (!calls)
    throw new Problem(`The sandbox works on x64 and arm64, and this is ${architecture}.`, "Use a 64-bit Node.");
  const [missing, forbidden] = [fail(constants.errno.ENOSYS), fail(constants.errno.EPERM)];
  const forbidIf = (call: number, test: number, value: number) =>
    when(JUMP.equal, call, load(OFFSET.firstArgument), ...when(test, value, forbidden), allow);
  const argument = (number: number) => load(OFFSET.firstArgument + 8 * number);
  const forbidSetuid = (mode: number) => [
    argument(mode),
    ...when(JUMP.anyBit, S_ISUID, forbidden),
    // Only someone outside the group gains by a setgid program.
    ...when(JUMP.anyBit, S_ISGID, ...when(JUMP.anyBit, S_IXOTH, forbidden)),
  ];
  const unsupported = REFLINKS.flatMap((request) => when(JUMP.equal, request, fail(constants.errno.EOPNOTSUPP)));
  const withoutReflinks = when(JUMP.equal, calls.ioctl, argument(1), keepBits(0xffff), ...unsupported, allow);
  const { sets = [], opens = [] } = MODE_CALLS[architecture] ?? {};
  const withoutSetuid = [
    ...when(JUMP.equal, OPENAT2, missing),
    ...sets.flatMap(([call, mode]) => when(JUMP.equal, call, ...forbidSetuid(mode), allow)),
    ...opens.flatMap(([call, mode]) =>
      when(
        JUMP.equal,
        call,
        argument(mode - 1),
        ...when(JUMP.anyBit, O_CREAT_OR_TMPFILE, ...forbidSetuid(mode)),
        allow,
      ),
    ),
  ];
  const program: Instruction[] = [
    load(OFFSET.architecture),
    [JUMP.equal, 1, 0, calls.audit],
    missing,
    load(OFFSET.call),
    ...when(JUMP.atLeast, FIRST_X32_CALL, missing),
    ...[CLONE3, IO_URING_SETUP, ...calls.keys].flatMap((call) => when(JUMP.equal, call, missing)),
    ...[calls.clone, calls.unshare].flatMap((call) => forbidIf(call, JUMP.anyBit, CLONE_NEWUSER)),
    ...forbidIf(calls.socket, JUMP.equal, AF_VSOCK),
    ...(allowsReflinks ? [] : withoutReflinks),
    ...(isRoot ? withoutSetuid : []),
    allow,
  ];
  const bytes = Buffer.alloc(program.length * 8);
  for (const [index, [code, skipIfTrue, skipIfFalse, value]] of program.entries()) {
    bytes.writeUInt16LE(code, index * 8);
    bytes.set([skipIfTrue, skipIfFalse], index * 8 + 2);
    bytes.writeUInt32LE(value, index * 8 + 4);
  }
  return bytes;
}
