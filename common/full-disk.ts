/** How Node, the C library and git say that a write found no room. */
const FULL_DISK =
  /\b(ENOSPC|EDQUOT|EFBIG)\b|No space left on device|Out of diskspace|unable to write|quota exceeded|File too large/;

export const tellsOfFullDisk = (complaint: string) => FULL_DISK.test(complaint);
