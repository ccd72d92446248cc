/** The same for every name of one file, where the system gives one. */
export function fileId(path: string): string | undefined {
  const { dev, ino } = Deno.statSync(path);
  return ino ? `${dev}:${ino}` : undefined;
}

/**
 * Like `fileId`, across reboots and mounts. A new file may be given the inode of one that was
 * removed, so the time of its birth counts too.
 */
export function lastingFileId(path: string): string | undefined {
  const { ino, birthtime } = Deno.statSync(path);
  return ino ? `file:${ino}:${birthtime?.getTime() ?? 0}` : undefined;
}

/** The path of an open store now leads to another file. Only opening it again helps. */
export class FileReplaced extends Error {}
