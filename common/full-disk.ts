/** Matches the errors that Node, the C library, Go and git give for a full disk. */
const FULL_DISK =
  /\b(ENOSPC|EDQUOT|EFBIG)\b|[Nn]o space left|Out of diskspace|unable to write|quota exceeded|File too large/;

export const tellsOfFullDisk = (complaint: string) => FULL_DISK.test(complaint);
