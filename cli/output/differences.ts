// What `diff` and --verify say of the keys that differ.
import type { Difference, MultiResult } from "../../kv/mod.ts";
import type { Session } from "../command.ts";
import { formatKey, type Key, keyInJson } from "../keys.ts";
import type { Store } from "../stores/store.ts";
import { messageOf, reportResult, unwrapBulkError } from "./report.ts";
import { printJson } from "./stdout.ts";
import { formatCount, pluralize, say } from "./terminal.ts";
import { describeValues, type Held, valuesJson } from "./value_changes.ts";

export const DIFFERENCES_SHOWN = 20;

type Found = AsyncIterable<Difference<Key>>;

/** Counts differences by their kind, and keeps the first of them. */
export class Differences {
  total = 0;
  readonly #counts = { missing: 0, extra: 0, changed: 0 };
  readonly #first: Difference<Key>[] = [];
  readonly #limit: number;
  #values?: [Held[], Held[]];

  constructor(limit: number = DIFFERENCES_SHOWN) {
    this.#limit = limit;
  }

  add(difference: Difference<Key>): void {
    this.#counts[difference.kind]++;
    if (++this.total <= this.#limit) this.#first.push(difference);
  }

  /** Reads what the first keys hold on both sides, to show with them. */
  async readValues(a: Store, b: Store): Promise<void> {
    const keys = this.#first.map(({ key }) => key);
    this.#values = [await a.valuesOf(keys), await b.valuesOf(keys)];
  }

  lines(): string[] {
    const values = this.#values;
    const lines = this.#first.flatMap(({ key, kind }, at) => [
      `${kind.padEnd(7)}  ${formatKey(key)}`,
      ...values ? describeValues(values[0][at], values[1][at]) : [],
    ]);
    const more = this.total - this.#first.length;
    return more > 0 ? [...lines, `…and ${formatCount(more)} more`] : lines;
  }

  /** As in "3 differences: 2 missing, 1 changed". */
  summary(): string {
    const kinds = Object.entries(this.#counts)
      .flatMap(([kind, count]) => count > 0 ? `${formatCount(count)} ${kind}` : []);
    return `${pluralize(this.total, "difference")}: ${kinds.join(", ")}`;
  }

  toJSON(): object {
    const values = this.#values;
    const first = this.#first.map(({ key, kind }, at) => ({
      key: keyInJson(key),
      kind,
      changes: values && valuesJson(values[0][at], values[1][at]),
    }));
    return { ...this.#counts, differences: first };
  }
}

/** Reports a copy or an import, and then whether its source is found in its destination. */
export async function reportVerified(
  { json }: Session,
  result: MultiResult<Key>,
  verb: string,
  compare: () => Promise<Found> | Found,
): Promise<boolean> {
  if (!result.ok) return await reportResult(result, verb, { json });
  if (!json) await reportResult(result, verb, { json });
  const found = new Differences();
  // Only a mirror, which counts what it deletes, promises that the destination has no more.
  const isMirror = result.deleted !== undefined;
  let extra = 0;
  try {
    for await (const one of await compare()) {
      if (one.kind === "extra") extra++;
      if (one.kind !== "extra" || isMirror) found.add(one);
    }
  } catch (cause) {
    const reason = messageOf(unwrapBulkError(cause));
    throw new Error(`${pluralize(result.count)} ${verb}, but not verified: ${reason}`, { cause });
  }
  const ok = found.total === 0;
  if (json) {
    const details = { ...!ok && found.toJSON(), ...extra > 0 && { extra } };
    await printJson({ ...result, ok, verified: ok, ...details });
    return ok;
  }
  if (ok) say(`Verified: no key is missing${isMirror ? ", extra" : ""} or differs.`);
  else {
    found.lines().forEach(say);
    say(`Not verified. ${found.summary()}.`);
    if (result.skipped && !isMirror) {
      say("Keys that existed were skipped; --overwrite replaces them.");
    }
  }
  if (extra > 0 && !isMirror) {
    say(`The destination has ${pluralize(extra)} in addition, which --mirror would delete.`);
  }
  return ok;
}

const OPPOSITE = { missing: "extra", extra: "missing", changed: "changed" } as const;

/** Turns the differences of a store from an export into those of the export from the store. */
export async function* reverseDiff(
  differences: AsyncIterable<Difference<Key>>,
): AsyncGenerator<Difference<Key>> {
  for await (const { key, kind } of differences) yield { key, kind: OPPOSITE[kind] };
}
