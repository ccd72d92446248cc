import { checkOptions } from "../../core/arguments.ts";
import { type Backup, checkExportSource } from "../../core/export/export_bytes.ts";
import { JsonInput } from "../../core/export/json_records.ts";
import type { Job } from "../../core/bulk/batch.ts";
import { Operation } from "../../core/bulk/operation.ts";
import { schedule, type Target } from "../../core/bulk/scheduler.ts";
import type { MultiResult } from "../../core/bulk/types.ts";
import { identityOf } from "../bytes.ts";
import { Endpoint } from "../endpoint.ts";
import { PART_BYTES, type RedisKey, sizeOf } from "../key.ts";
import { KvDatabaseGuard } from "../kv_database_guard.ts";
import { RedisSelection } from "../selection.ts";
import type { RedisStore } from "../store.ts";
import type { RedisImportOptions } from "../types.ts";
import { KeyWriter, withDefaults, WRITE_OPTIONS } from "../write/key_writer.ts";
import { Mirror } from "../write/mirror.ts";
import { ExportReader } from "./export_reader.ts";
import { selectedBy } from "./selected.ts";

/** What a row costs in a request, and in memory, beside its bytes. */
const ROW_BYTES = 32;

interface KeyJob extends Job<string> {
  id: string;
  content: RedisKey;
}

export async function importEntries(
  store: RedisStore,
  backup: Backup,
  options: RedisImportOptions = {},
): Promise<MultiResult<string>> {
  checkOptions(options, ["selectors", "exclude", ...WRITE_OPTIONS]);
  checkExportSource(backup);
  const { overwrite, dryRun, allowEmpty } = withDefaults(options);
  const selection = new RedisSelection(options.selectors, options.exclude);
  return await new Operation<string>(options).run(async (operation) => {
    const to = await Endpoint.open(store, operation);
    const writer = new KeyWriter(to, overwrite);
    const input = JsonInput.of(backup);
    const isForMirror = options.mirror;
    const reader = new ExportReader(input, operation, selection, { allowEmpty, isForMirror });
    const guard = new KvDatabaseGuard(to);
    const mirror = options.mirror ? new Mirror(to) : undefined;

    async function write(given: RedisKey[]): Promise<void> {
      let keys: RedisKey[] = [];
      for (const key of given) {
        const verdict = guard.mayRestore(key.name, selection, overwrite);
        if (verdict === true || await verdict) keys.push(key);
      }
      if (mirror) keys = await mirror.changedOf(keys);
      await (dryRun ? writer.dryRun(keys.map(({ name }) => name)) : writer.write(keys));
    }

    async function writeParted(given: RedisKey): Promise<void> {
      if (!await guard.mayRestore(given.name, selection, overwrite)) return;
      const writeOne = async (key: RedisKey) => {
        if (!dryRun && !await writer.keeps(key.name)) return await writer.writeOne(key);
        // It counts only once its parts have proved whole.
        for await (const _ of key.rest!);
        if (dryRun) await writer.dryRun([key.name]);
        else operation.skipped++;
      };
      await (mirror ? mirror.unlessEqual(given, writeOne) : writeOne(given));
      operation.reportProgress();
    }

    const target: Target<KeyJob> = {
      limits: { count: 1000, bytes: PART_BYTES, keyBytes: Infinity },
      async send(jobs) {
        for (const keys of withoutRepeats(jobs)) await write(keys);
      },
    };
    let lastParted: Promise<void> | undefined;
    try {
      await schedule(operation, target, (add) =>
        reader.read({
          whole: (keys) => add(keys, toJob),
          parted: (key) => lastParted = writeParted(key),
        }));
    } finally {
      // The scheduler does not wait for the source of a call that has stopped, and a draft must go.
      await lastParted?.catch(() => {});
    }
    if (!allowEmpty && !reader.hasMatched && operation.errors.length === 0) {
      throw new Error(
        "The selectors match nothing in the export; set allowEmpty if that is intended",
      );
    }
    const { applied, skipped, errors } = operation;
    if (mirror && !allowEmpty && applied + skipped + errors.length === 0) {
      throw new Error(
        "Every selected key of the export has expired; set allowEmpty if that is intended",
      );
    }
    if (!dryRun) await guard.checkRestored();
    return await mirror?.finish(selection, { ...options, covers: selectedBy(input) }) ??
      { ...operation.result(), skipped: operation.skipped };
  });
}

function toJob(content: RedisKey): KeyJob {
  const { name, rows } = content;
  const [id, bytes] = [identityOf(name), name.length + sizeOf(rows) + ROW_BYTES * rows.length];
  return { key: id, id, content, bytes, keyBytes: 0 };
}

/** Exports that were joined can hold a key twice, and one write must not merge the two. */
function* withoutRepeats(jobs: KeyJob[]): Generator<RedisKey[]> {
  let run = new Map<string, RedisKey>();
  for (const { id, content } of jobs) {
    if (run.has(id)) {
      yield [...run.values()];
      run = new Map();
    }
    run.set(id, content);
  }
  yield [...run.values()];
}
