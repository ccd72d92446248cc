import { Operation } from "../../../core/bulk/operation.ts";
import { NameSet } from "../../../core/name_set.ts";
import { blobKeyOf } from "../../../kv/blob/layout.ts";
import { fromByteText } from "../../../kv/codec/byte_text.ts";
import { encodeKey } from "../../../kv/codec/encode_key.ts";
import { scanKeys } from "../../../kv/read/scan_keys.ts";
import { Selection as KeySet } from "../../../kv/read/selection.ts";
import { spellKey } from "../../keys.ts";
import type { Outline, Selection } from "../store.ts";
import type { Open } from "./one_key.ts";
import { kvSelectors } from "./selection.ts";

/** A string that cannot be taken for a part of another type. */
const WORD = /^(?!(true|false)$)[\p{L}_][\p{L}\p{N}_.:@/-]*$/u;

export function outline(open: Open, selection: Selection): Outline {
  const { selector, exclude } = kvSelectors(selection);
  async function* pages(): AsyncGenerator<string[][]> {
    const options = await open();
    const blobs = new NameSet();
    const onceEach = (key: Deno.KvKey): Deno.KvKey[] => {
      const blobKey = blobKeyOf(key);
      if (!blobKey) return [key];
      return blobs.add(fromByteText(encodeKey(blobKey))) ? [blobKey] : [];
    };
    yield* Operation.stream<Deno.KvKey, string[][]>(options, async function* (operation) {
      for await (const keys of scanKeys(options.kv, operation, new KeySet(selector, exclude))) {
        operation.read += keys.length;
        operation.reportProgress();
        yield keys.flatMap(onceEach).map((key) => key.map(spellPart));
      }
    });
  }
  return { depth: Math.min(...selector.map(({ prefix }) => prefix.length)), pages: pages() };
}

function spellPart(part: Deno.KvKeyPart): string {
  return typeof part === "string" && WORD.test(part) ? part : spellKey([part]).slice(1, -1);
}
