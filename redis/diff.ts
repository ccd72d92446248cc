import { checkOptions } from "../core/arguments.ts";
import type { Backup } from "../core/export/export_bytes.ts";
import { Operation } from "../core/bulk/operation.ts";
import { schedule } from "../core/bulk/scheduler.ts";
import type { Difference } from "../core/bulk/types.ts";
import { traced } from "../core/telemetry/bulk.ts";
import { ExportReader } from "./export/export_reader.ts";
import { identityOf, text, toBytes } from "./bytes.ts";
import { emitted } from "./pages.ts";
import { Endpoint, type RedisOperation } from "./endpoint.ts";
import type { RedisKey } from "./key.ts";
import { KeyReader } from "./read/key_reader.ts";
import { type Summaries, summarize, type Summary, summaryOf } from "./read/summary.ts";
import { RedisSelection } from "./selection.ts";
import type { RawArgument, RedisStore } from "./store.ts";
import type { RedisDiffOptions } from "./types.ts";
import { NameSet } from "../core/name_set.ts";

/** One side of a diff. */
export type Side = { store: RedisStore } | { backup: Backup };

type Report = (names: RawArgument[], a: Summaries, b: Summaries) => Promise<void>;

/** At least one side is a store. */
export function diffKeys(
  a: Side,
  b: Side,
  options: RedisDiffOptions = {},
): AsyncGenerator<Difference<string>, void> {
  checkOptions(options, ["selector", "exclude"]);
  const selection = new RedisSelection(options.selector, options.exclude);
  const stores = [a, b].map((side) => "store" in side && side.store);
  const clients = stores.map((store) => store && store.client);
  return Operation.stream<string, Difference<string>>(
    traced("diff", options, ...clients),
    async function* (operation) {
      const pages = emitted<Difference<string>[]>(operation, async (emit) => {
        const report: Report = async (names, inA, inB) => {
          operation.read += names.length;
          const found = names.flatMap((name) => differenceOf(name, inA, inB) ?? []);
          if (found.length > 0) await emit(found);
        };
        const swapped: Report = (names, inB, inA) => report(names, inA, inB);
        const ends = await Promise.all(
          stores.flatMap((store) => store ? Endpoint.open(store, operation) : []),
        );
        if ("backup" in a) await compareExport(a.backup, ends[0], selection, report);
        else if ("backup" in b) await compareExport(b.backup, ends[0], selection, swapped);
        else await compareStores(ends, selection, report);
        throwIfAnyFailed(operation);
      });
      for await (const page of pages) yield* page;
    },
  );
}

async function compareStores(
  ends: Endpoint[],
  selection: RedisSelection,
  report: Report,
): Promise<void> {
  const readers = ends.map((end) => new KeyReader(end, { readers: ends.length }));
  const seen = new NameSet();
  for (const end of ends) {
    await selection.forEachPage(end, async (names) => {
      const [inA, inB] = await Promise.all(readers.map((reader) => summarize(reader, names)));
      await report(names, inA, inB);
    }, seen);
  }
}

async function compareExport(
  backup: Backup,
  end: Endpoint,
  selection: RedisSelection,
  report: Report,
): Promise<void> {
  const { operation } = end;
  const reader = new KeyReader(end);
  const seen = new NameSet();
  const compare = async (names: RawArgument[], inExport: Summaries) =>
    await report(names, inExport, await summarize(reader, names));
  const toJob = (summary: Summary) =>
    // Of a key that comes twice, an import takes the first.
    seen.add(toBytes(summary.name))
      ? { key: identityOf(summary.name), summary, bytes: 0, keyBytes: 0 }
      : undefined;
  await schedule<string, NonNullable<ReturnType<typeof toJob>>>(operation, {
    limits: { count: 1000, bytes: Infinity, keyBytes: Infinity },
    send: (jobs) =>
      compare(
        jobs.map(({ summary }) => summary.name),
        new Map(jobs.map(({ key, summary }) => [key, summary])),
      ),
  }, (add) => {
    const whole = async (keys: RedisKey[]) =>
      await add(await Promise.all(keys.map(summaryOf)), toJob);
    return new ExportReader(backup, operation, selection)
      .read({ whole, parted: (key) => whole([key]) });
  });
  // What a damaged export lacks would pass for keys that only the store has.
  throwIfAnyFailed(operation);
  await selection.forEachPage(end, (names) => compare(names, new Map()), seen);
}

function differenceOf(
  name: RawArgument,
  inA: Summaries,
  inB: Summaries,
): Difference<string> | undefined {
  const [a, b] = [inA.get(identityOf(name)), inB.get(identityOf(name))];
  if (a && b) {
    return a.content && b.content && a.content !== b.content
      ? { key: text(name), kind: "changed" }
      : undefined;
  }
  const only = a ?? b;
  // It may have expired between the readings of the two sides.
  if (!only || (only.expiresAt ?? Infinity) <= Date.now()) return undefined;
  return { key: text(name), kind: a ? "missing" : "extra" };
}

/** A key that could not be read must not pass for one without a difference. */
function throwIfAnyFailed({ errors }: RedisOperation): void {
  if (errors.length > 0) throw errors[0];
}
