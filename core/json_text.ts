/** The text that `setJson` stores. A value that has no JSON form is a TypeError. */
export function toJsonText(value: unknown): string {
  const text = JSON.stringify(value);
  if (text === undefined) throw new TypeError(`setJson: ${typeof value} has no JSON form`);
  return text;
}

/** What `getJson` gives: null for a missing key. Text that is not JSON is a SyntaxError. */
export function fromJsonText<T>(text: string | null): T | null {
  if (text === null) return null;
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the stored value, which may be a secret.
    throw new SyntaxError("getJson: the stored value is not JSON");
  }
}
