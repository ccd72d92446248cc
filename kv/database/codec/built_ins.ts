// Deno takes 2 ms to load its KV when one of these is first read, so importing /kv must not run this.

/** Stands in for `Deno.KvU64` where Deno KV is turned off, which a store on Redis does not need. */
class OwnKvU64 {
  readonly value: bigint;

  constructor(value: bigint) {
    if (typeof value !== "bigint") {
      throw new TypeError(`Value must be a bigint: received ${typeof value}`);
    }
    if (BigInt.asUintN(64, value) !== value) {
      throw new RangeError("Value must fit in a 64-bit unsigned integer");
    }
    this.value = value;
    Object.freeze(this);
  }

  valueOf(): bigint {
    return this.value;
  }

  toString(): string {
    return String(this.value);
  }

  get [Symbol.toStringTag](): string {
    return "Deno.KvU64";
  }

  [Symbol.for("Deno.customInspect")](): string {
    return `[Deno.KvU64: ${this.value}n]`;
  }
}

export const KvU64: typeof Deno.KvU64 = Deno.KvU64 ?? OwnKvU64;

/** What `kv.commitVersionstamp()` gives: Deno's own symbol, unless Deno KV is turned off. */
export const COMMIT_VERSIONSTAMP: symbol = Deno.Kv?.prototype.commitVersionstamp() ??
  Symbol("KvCommitVersionstamp");
