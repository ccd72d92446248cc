import { plainJsonLines } from "../../formats/plain_json.ts";
import type { ValueOrBlob } from "../../kv/mod.ts";
import { findEntries } from "../../kv/search/find_entries.ts";
import { Problem } from "../problem.ts";
import { Search } from "../search.ts";
import { stream } from "../stream.ts";
import { fileName } from "../values/show.ts";
import type { Visit } from "../visit.ts";

/** All that a prefix and a search select. A failure cuts the response, so that it never looks whole. */
export function download(visit: Visit): Promise<Response> {
  const prefix = visit.key("prefix") ?? [];
  const format = visit.text("format");
  const search = new Search(visit);
  if (search.problem) throw search.problem;
  if (format !== "csv" && format !== "json") throw new Problem(400, "The format is csv or json.");
  const selector = search.selectorUnder(prefix);
  return stream(visit, async function* (signal) {
    const write = format === "csv" ? (await import("../../formats/csv.ts")).csvText : jsonArray;
    // One small read first, so that an outage gets its message and not a failed download.
    await Array.fromAsync(findEntries(selector, { ...visit.access, limit: 1 }));
    yield "";
    yield* write(
      findEntries(selector, { ...visit.access, signal, filter: search.filter }),
    );
  }, {
    "content-type": `${format === "csv" ? "text/csv" : "application/json"}; charset=utf-8`,
    "content-disposition": `attachment; filename="${fileName(prefix) || "entries"}.${format}"`,
  });
}

async function* jsonArray(pages: AsyncIterable<ValueOrBlob[]>): AsyncGenerator<string, void> {
  let separator = "\n";
  yield "[";
  for await (const lines of plainJsonLines(pages)) {
    yield separator + lines.slice(0, -1).replaceAll("\n", ",\n");
    separator = ",\n";
  }
  yield "\n]\n";
}
