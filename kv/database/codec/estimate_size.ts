const TWO_BYTE = /[\u0100-\uffff]/;

/**
 * Roughly the bytes that a store needs for `value`: near exact for long strings and bytes, a
 * little low for the rest. Serialising to find out would cost more than the write itself.
 * `inspect` sees every object in it that is no collection, buffer or error.
 */
export function estimateSize(value: unknown, inspect?: (object: object) => void): number {
  if (typeof value !== "object" || value === null) return 2 + primitiveSize(value);
  // A Uint8Array is stored as its own bytes; inside another value, a view drags its whole buffer.
  if (value instanceof Uint8Array) return value.byteLength;
  let size = 2;
  let seen: Set<unknown> | undefined;
  const pending: object[] = [value];
  const visit = (member: unknown): void => {
    if (typeof member !== "object" || member === null) size += primitiveSize(member);
    else if ((seen ??= new Set([value])).has(member)) size += 2;
    else seen.add(member), pending.push(member);
  };
  for (let next; (next = pending.pop());) {
    size += 3;
    if (ArrayBuffer.isView(next)) visit(next.buffer);
    else if (next instanceof ArrayBuffer) size += next.byteLength;
    else if (next instanceof Map) next.forEach((member, key) => (visit(key), visit(member)));
    else if (next instanceof Set) next.forEach(visit);
    else if (next instanceof Error) [next.message, next.stack, next.cause].forEach(visit);
    else if (Array.isArray(next)) Object.values(next).forEach(visit);
    else {
      inspect?.(next);
      for (const name of Object.keys(next)) {
        size += 2 + name.length;
        visit((next as Record<string, unknown>)[name]);
      }
    }
  }
  return size;
}

function primitiveSize(value: unknown): number {
  switch (typeof value) {
    case "string":
      return 2 + value.length * (value.length > 32 && TWO_BYTE.test(value) ? 2 : 1);
    case "number":
      return (value | 0) !== value ? 9 : value < 64 && value >= -64 ? 2 : 3;
    case "bigint":
      return 2 + (value.toString(16).length >> 1);
    default:
      return 1;
  }
}
