import type { RedisWriteOptions } from "../types.ts";

/** The names in {@linkcode RedisWriteOptions}, for `checkOptions`. */
export const WRITE_OPTIONS = ["overwrite", "dryRun", "mirror", "allowEmpty", "onDelete"];

export function withDefaults(options: RedisWriteOptions) {
  const { mirror = false, overwrite = mirror, dryRun = false, allowEmpty = !mirror } = options;
  return { mirror, overwrite, dryRun, allowEmpty };
}
