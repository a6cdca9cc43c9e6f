import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MAX_SPOOL_BYTES, removeSpool, SpoolReader, SpoolWriter, spooledIds } from "../../../daemon/jobs/spool.ts";
import { scratchFolder } from "./scratch.ts";

const MIB = 1024 * 1024;
/** Not a divisor of any segment, so that writes straddle their ends. */
const BLOCK = Buffer.from(Array.from({ length: 251 * 4000 }, (_, index) => index % 251));

function spoolOf(size) {
  const spool = scratchFolder();
  const writer = new SpoolWriter(spool, "job");
  while (writer.size < size) writer.write(BLOCK.subarray(0, size - writer.size));
  writer.close();
  return { spool, reader: new SpoolReader(spool, "job") };
}

const isIntact = ({ offset, data }) => data.equals(BLOCK.subarray(offset % 251, (offset % 251) + data.length));

test("48 MiB of output is kept whole", () => {
  const { reader } = spoolOf(48 * MIB);
  for (let offset = 0; offset < 48 * MIB; offset += 900_000) {
    const piece = reader.read(offset, 900_000);
    expect([piece.offset, piece.data.length, isIntact(piece)]).toEqual([
      offset,
      Math.min(900_000, 48 * MIB - offset),
      true,
    ]);
  }
});

test("a flood keeps both ends within the cap, and a read of the middle skips ahead", () => {
  const { spool, reader } = spoolOf(100 * MIB);
  const sizes = readdirSync(spool, { recursive: true }).map((name) => statSync(join(spool, name)).size);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThanOrEqual(Math.min(MAX_SPOOL_BYTES, 64 * MIB));
  expect(reader.size).toBe(100 * MIB);
  const pieces = [0, 24 * MIB - 10, 40 * MIB, 100 * MIB - 10].map((offset) => reader.read(offset, 100));
  expect(pieces.map(({ offset, data }) => [offset, data.length])).toEqual([
    [0, 100],
    [24 * MIB - 10, 10],
    [72 * MIB, 100],
    [100 * MIB - 10, 10],
  ]);
  expect(pieces.every(isIntact)).toBe(true);
});

test("output that can't be stored is counted and owned up to", () => {
  const notAFolder = join(scratchFolder(), "file");
  writeFileSync(notAFolder, "");
  const writer = new SpoolWriter(notAFolder, "job");
  for (const text of ["one", "two"]) writer.write(Buffer.from(text));
  expect(writer.warning).toMatch(/last 6 bytes of output couldn't be stored/);
});

test("a removed spool reads as empty", () => {
  const { spool } = spoolOf(10);
  expect(spooledIds(spool)).toEqual(["job"]);
  removeSpool(spool, "job");
  expect(new SpoolReader(spool, "job").size).toBe(0);
});
