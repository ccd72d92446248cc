import { MAX_LINE_BYTES } from "../../core/export/lines.ts";
import { exportStream } from "../../core/export/export_stream.ts";
import { refusal } from "../../core/failure.ts";
import { toBytes } from "../bytes.ts";
import { emitted } from "../pages.ts";
import { Endpoint } from "../endpoint.ts";
import { isOnePart, partsOf, type RedisKey, type Row } from "../key.ts";
import { KvDatabaseGuard } from "../kv_database_guard.ts";
import { KeyReader } from "../read/key_reader.ts";
import { RedisSelection } from "../selection.ts";
import type { RedisStore } from "../store.ts";
import type { KeySelectors, RedisExportOptions } from "../types.ts";
import { checkExport } from "../verbs/arguments.ts";
import { type Part, toLine } from "./line.ts";
import { writeSelected } from "./selected.ts";

/** It leaves room for the mark that ends a line. */
const LONGEST_LINE = MAX_LINE_BYTES - 200;

type Emit = (lines: string[]) => Promise<void>;

export function exportEntries(
  store: RedisStore,
  selectors?: KeySelectors,
  options: RedisExportOptions = {},
): ReadableStream<Uint8Array> {
  checkExport(selectors, options);
  const selection = new RedisSelection(selectors, options.exclude);
  return exportStream<string>(
    { store: "redis", selected: writeSelected(selectors, options.exclude) },
    options,
    (operation) =>
      emitted(operation, async (emit: Emit) => {
        const from = await Endpoint.open(store, operation);
        const reader = new KeyReader(from);
        const guard = new KvDatabaseGuard(from);
        let lastTurn: Promise<unknown> = Promise.resolve();
        // Keys take turns, so that the parts of one stand together.
        function write(keys: RedisKey[]): Promise<void> {
          const turn = lastTurn.then(async () => {
            await emitKeys(keys, emit);
            operation.read += keys.length;
          });
          lastTurn = turn.catch(() => {});
          return turn;
        }
        await selection.forEachPage(from, async (names) => {
          await reader.read(names.filter((name) => guard.mayRead(name)), write);
        });
      }),
  );
}

async function emitKeys(keys: RedisKey[], emit: Emit): Promise<void> {
  const { whole = [], parted = [] } = Object.groupBy(
    keys,
    (k) => isOnePart(k) ? "whole" : "parted",
  );
  if (whole.length > 0) await emit(whole.map((key) => boundedLine(key)));
  for (const key of parted) await emitParts(key, emit);
}

async function emitParts(key: RedisKey, emit: Emit): Promise<void> {
  let part = 1;
  // Only the next part, or the reader's last check, shows whether this one is the last.
  let held: Row[] | undefined;
  try {
    for await (const rows of partsOf(key)) {
      if (held) {
        await emit([boundedLine({ ...key, rows: held }, { part, more: true })]);
        part++;
      }
      held = rows;
    }
    await emit([boundedLine({ ...key, rows: held ?? [] }, part > 1 ? { part } : undefined)]);
  } catch (error) {
    if (part > 1) await emit([toLine({ ...key, rows: [] }, { part, abandoned: true })]);
    throw error;
  }
}

function boundedLine(key: RedisKey, part?: Part): string {
  const line = toLine(key, part);
  if (line.length * 3 <= LONGEST_LINE || toBytes(line).length <= LONGEST_LINE) return line;
  throw refusal(`One of its elements does not fit in a line of ${MAX_LINE_BYTES >> 20} MB`);
}
