/** Options of `setJson`, the same as on the Upstash client. */
export interface SetJsonOptions {
  /** Expires after this many seconds. */
  ex?: number;
  /** Expires after this many milliseconds. */
  px?: number;
  /** Expires at this Unix time, in seconds. */
  exat?: number;
  /** Expires at this Unix time, in milliseconds. */
  pxat?: number;
  /** Leaves the expiry as it is. */
  keepTtl?: boolean;
  /** Sets the key only if it is missing. */
  nx?: boolean;
  /** Sets the key only if it is there. */
  xx?: boolean;
}

/** The words that follow the value in SET. A misspelt option is an error, not a lost expiry. */
export function setWords(options: SetJsonOptions): (string | number)[] {
  return Object.entries(options).flatMap(([name, value]) => {
    if (value === undefined) return [];
    if (["ex", "px", "exat", "pxat"].includes(name)) return [name, value];
    if (["keepTtl", "nx", "xx"].includes(name)) return value ? [name] : [];
    throw new TypeError(`setJson: unknown option ${JSON.stringify(name)}`);
  });
}
