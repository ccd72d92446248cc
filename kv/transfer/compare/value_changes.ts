import { isPlainObject } from "../../../core/arguments.ts";
import { sameValue } from "./same_value.ts";

/** Deeper parts are shown whole, which also ends a cycle. */
const DEEPEST = 12;

export interface ValueChange {
  /** Such as `items[2].price`, and "" for the whole value. */
  path: string;
  kind: "added" | "changed" | "deleted";
  before?: unknown;
  after?: unknown;
}

/** The smallest parts in which two values differ. It looks into objects, arrays and Maps. */
export function valueChanges(before: unknown, after: unknown): ValueChange[] {
  return [...changesAt("", before, after, [])];
}

function* changesAt(
  path: string,
  before: unknown,
  after: unknown,
  parents: unknown[],
): Generator<ValueChange> {
  if (parents.includes(before) || sameValue(before, after)) return;
  const isAlike = Array.isArray(before) === Array.isArray(after) &&
    before instanceof Map === after instanceof Map;
  const [old, now] = isAlike && parents.length < DEEPEST ? [partsOf(before), partsOf(after)] : [];
  let hasParts = false;
  for (const step of old && now ? new Set([...old.keys(), ...now.keys()]) : []) {
    const inner = (path + step).replace(/^\./, "");
    const changes: Iterable<ValueChange> = !old!.has(step)
      ? [{ path: inner, kind: "added", after: now!.get(step) }]
      : !now!.has(step)
      ? [{ path: inner, kind: "deleted", before: old!.get(step) }]
      : changesAt(inner, old!.get(step), now!.get(step), [...parents, before]);
    for (const change of changes) {
      hasParts = true;
      yield change;
    }
  }
  if (!hasParts) yield { path, kind: "changed", before, after };
}

/** The members of a value, each by the step of a path that leads to it. */
function partsOf(value: unknown): Map<string, unknown> | undefined {
  if (value instanceof Map) {
    if (value.keys().some((key) => typeof key === "object" && key !== null)) return undefined;
    return new Map(value.entries().map(([key, member]) => [`[${Deno.inspect(key)}]`, member]));
  }
  if (!Array.isArray(value) && !isPlainObject(value)) return undefined;
  return new Map(
    Object.entries(value).map(([name, member]) => {
      if (Array.isArray(value) && /^\d+$/.test(name)) return [`[${name}]`, member];
      return [
        /^[\p{L}_$][\p{L}\d_$]*$/u.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`,
        member,
      ];
    }),
  );
}
