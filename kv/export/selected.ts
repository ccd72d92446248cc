// What an export of Deno KV remembers of its selection. This is part of the stored format.
import type { JsonInput } from "../../core/export/json_records.ts";
import { Selection } from "../bulk/read/selection.ts";
import type { KvSelector, KvSelectors } from "../bulk/read/selector.ts";
import type { ByteText } from "../database/codec/stored.ts";
import { readKey } from "./read_entry.ts";
import { writeKeyPart } from "./write_entry.ts";

/** JSON for the mark, unless every key is selected. */
export function writeSelected(
  selectors: KvSelectors,
  exclude: KvSelectors = [],
): string | undefined {
  if (new Selection(selectors, exclude).isEverything) return undefined;
  const [only, holes] = [selectors, exclude].map((list) => [list].flat().map(writeSelector));
  return `{"only":[${only}],"exclude":[${holes}]}`;
}

/** Tells whether an input that has been read would hold a key, had its source had it. */
export function selectedBy(input: JsonInput): (key: ByteText) => boolean {
  return input.selects(({ only, exclude }) => {
    const selection = new Selection(only.map(readSelector), exclude.map(readSelector));
    return (key) => selection.includes(key);
  });
}

function writeSelector(selector: KvSelector): string {
  const members = Object.entries(selector).filter(([, value]) => value !== undefined)
    .map(([name, value]) => {
      const json = Array.isArray(value)
        ? `[${value.map((_, at) => writeKeyPart(value, at))}]`
        : value;
      return `"${name}":${json}`;
    });
  return `{${members}}`;
}

function readSelector(json: unknown): KvSelector {
  // Reading a key takes its JSON apart.
  const members = Object.entries(structuredClone(json) as object)
    .map(([name, value]) => [name, Array.isArray(value) ? readKey(value) : value]);
  return Object.fromEntries(members);
}
