import { JsonInput } from "../core/export/json_records.ts";
import type { FieldPath } from "../kv/search/field_path.ts";
import { openInput } from "./files.ts";

const SAMPLE_LENGTH = 64 * 1024;
const SECOND_LINE = /^\s*\S.*\r?\n\s*\S/;
/** An array, or an object whose first line is unfinished and goes on in the second. */
const NOT_LINE_BY_LINE = /^\s*(\[(?!\0)|\{(.*[[{,:])?[ \t\r]*\n(\s*["}\]]|\s*[ \t]\S))/;

interface Reading {
  /** With it, the JSON is records. */
  key?: string | Deno.KvKey;
  /** Only the array at this place counts. */
  arrayAt?: FieldPath;
  /** Refuse an empty input, which cannot say what it had selected. */
  needsContent?: boolean;
}

/**
 * An export or plain JSON in a file, or on stdin for "-". The library reads one entry on each line,
 * so JSON in any other layout is rewritten as it is read.
 */
export async function openExport(
  path: string,
  { key, arrayAt, needsContent }: Reading = {},
): Promise<JsonInput> {
  const gunzipped = new JsonInput(await openInput(path));
  // Nothing is read before the import begins, so that its signal can end a wait for stdin.
  const input: JsonInput = new JsonInput(read(), key);
  return input;

  async function* read(): AsyncGenerator<Uint8Array | string> {
    const { sample, all } = await peek(gunzipped[Symbol.asyncIterator]());
    if (needsContent && sample.trim() === "") {
      throw new Error(
        "An empty export does not say which keys it had selected. Choose those that its mirror " +
          "may delete, as with --only, or use wipe",
      );
    }
    if (!(arrayAt ? /^\s*[[{]/ : NOT_LINE_BY_LINE).test(sample)) return yield* all;
    input.unit = "Record";
    yield* (await import("./json_lines.ts")).toJsonLines(all, arrayAt);
  }
}

/** The text up to the start of the second line, and the whole input still to be read. */
async function peek(chunks: AsyncGenerator<Uint8Array>) {
  const first: Uint8Array[] = [];
  let sample = "";
  while (sample.length < SAMPLE_LENGTH && !SECOND_LINE.test(sample)) {
    const { value, done } = await chunks.next();
    if (done) break;
    first.push(new Uint8Array(value));
    sample += new TextDecoder().decode(value);
  }
  async function* all(): AsyncGenerator<Uint8Array> {
    yield* first;
    yield* chunks;
  }
  return { sample, all: all() };
}
