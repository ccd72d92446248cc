import { html } from "hono/html";
import { toBase64 } from "../../core/base64.ts";
import { formatSize } from "../../formats/text.ts";
import { type BlobEntry, type BrokenBlobEntry, getBlob } from "../../kv/mod.ts";
import { type Content, linkButton, notice } from "../html/parts.ts";
import { Problem } from "../problem.ts";
import { stream } from "../stream.ts";
import { fileName, printableLines, toHex } from "../values/show.ts";
import type { Visit } from "../visit.ts";
import { checkKey } from "./stored.ts";

/** The only types that are ever sent as they were stored. None of them can hold a script. */
const PICTURE = /^image\/(png|jpeg|gif|webp|avif|bmp)\b/i;
const LARGEST_PICTURE = 20_000_000;
const SHOWN_BYTES = 512;

export function blobContent(visit: Visit): Promise<Response> {
  const key = checkKey(visit.key("key"));
  return getBlob(key, visit.access).then((blob) => {
    if (!blob) throw new Problem(404, "This key has no blob.");
    return stream(visit, async function* () {
      yield* blob.stream();
    }, {
      "content-type": PICTURE.exec(blob.type)?.[0] ?? "application/octet-stream",
      "content-length": `${blob.size}`,
      "content-disposition": `attachment; filename="${fileName(key) || "blob"}"`,
      "content-security-policy": "default-src 'none'; sandbox",
    });
  });
}

/** A picture, or the start of the content as text or as bytes. */
export async function blobPreview(
  visit: Visit,
  blob: BlobEntry | BrokenBlobEntry,
  version: string,
): Promise<Content> {
  if (blob.kind === "unfinished blob") {
    return notice("note", "It is being written, or its writer stopped.");
  }
  if (blob.kind !== "blob") return notice("error", "It is damaged, or a newer kvkit wrote it.");
  // With the version in it, a new picture has a new address.
  const href = visit.link("blob", { key: blob.key, version });
  const download = (note?: string) =>
    html`<p class="actions muted">${linkButton("Download", href)} ${note}</p>`;
  const picture = (src: string) =>
    html`<img class="picture" src="${src}" alt="The stored picture">`;
  if (PICTURE.test(blob.type) && blob.size <= LARGEST_PICTURE) return [picture(href), download()];

  const start = await firstPart(visit, blob.key).catch(Problem.from);
  if (start instanceof Problem) return notice("error", start.message);
  const text = new TextDecoder().decode(start, { stream: true });
  const isText = !/[\0\ufffd]/.test(text);
  const shown = isText ? start : start.subarray(0, SHOWN_BYTES);
  const isWhole = shown.length === blob.size;
  return [
    // A browser runs nothing of an SVG that it shows as an image.
    isWhole && /^image\/svg\+xml/i.test(blob.type) &&
    picture(`data:image/svg+xml;base64,${toBase64(start)}`),
    html`<pre class="value" tabindex="0">${isText ? printableLines(text) : toHex(shown)}</pre>`,
    download(isWhole ? undefined : `The first ${formatSize(shown.length)} are shown.`),
  ];
}

async function firstPart(visit: Visit, key: Deno.KvKey): Promise<Uint8Array> {
  const blob = await getBlob(key, { ...visit.access, concurrency: 1 });
  for await (const part of blob?.stream() ?? []) return part;
  return new Uint8Array();
}
