// Tells what a file is from its first bytes, for messages and to protect database files.

/** Enough for every signature, and for the first lines of a table. */
export const FORMAT_SAMPLE_BYTES = 1024;

export const SQLITE = "a SQLite database";

const DATABASES: [RegExp, string][] = [
  [/^SQLite format 3\0/, SQLITE],
  [/^(REDIS\d{4}|VALKEY\d{3})/, "an RDB file"],
  [/^(#TS:\d+\r\n)?\*\d+\r?\n\$\d+\r?\n/, "an append-only file of Redis commands"],
];

const OTHERS: [RegExp, string][] = [
  // deno-lint-ignore no-control-regex
  [/^PK\x03\x04/, "a ZIP archive or a spreadsheet"],
  [/^(\x28\xb5\x2f\xfd|\xfd7zXZ\0|BZh\d1AY)/, "compressed with zstd, xz or bzip2"],
  [/^.{257}ustar {0,2}\0/s, "a tar archive"],
  [/^(\xff\xfe|\xfe\xff|[^\0]\0[^\0]\0|\0[^\0]\0[^\0])/, "text in UTF-16 or UTF-32, not UTF-8"],
];

const TEXTS: [RegExp, string][] = [
  [/^\[/, "a JSON array"],
  [/^\{\s*\n/, "indented JSON"],
  [/^```/, "Markdown"],
  [/^(\/\/|#|\/\*)[^]*\n\s*[[{]/, "JSON with comments, which JSON does not allow"],
  [/^</, "XML or HTML"],
  [/^(--|\/\*|(create|insert|pragma|begin)\b)(?!-)/i, "SQL"],
  [/^(---|- |[\w-]+:\s)/, "YAML"],
  [/^[^{][^]*\0/, "binary data"],
  [/^[^{][^]*[,;\t|]/, "CSV or another table"],
  [/^[^{]/, "plain text"],
];

function firstMatch(formats: [RegExp, string][], start: Uint8Array): string | undefined {
  const text = String.fromCharCode(...start.subarray(0, FORMAT_SAMPLE_BYTES));
  const sample = formats === TEXTS ? text.replace(/^(\xef\xbb\xbf)?\s*/, "") : text;
  return formats.find(([signature]) => signature.test(sample))?.[1];
}

/** The kind of database file that begins with `start`, if it is one. */
export function databaseFormat(start: Uint8Array): string | undefined {
  return firstMatch(DATABASES, start);
}

/** The format that `start` has the signature of, if any. No such file has a line to import. */
export function certainFormat(start: Uint8Array): string | undefined {
  return databaseFormat(start) ?? firstMatch(OTHERS, start);
}

/** A guess for a file in which no line could be read. Nothing if it begins as a line of JSON does. */
export function likelyFormat(start: Uint8Array): string | undefined {
  return firstMatch(TEXTS, start);
}
