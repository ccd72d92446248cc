import { extname } from "node:path";

const encoder = new TextEncoder();

/** The file of the database `name` beside the one at `path`: app.db and "shop" give app.shop.db. */
export function namedPath(path: string, name: string): string {
  // Capitals are escaped too, since some file systems take them for small letters.
  const safe = name.replace(
    /[^a-z0-9_-]+/g,
    (run) =>
      Array.from(encoder.encode(run), (byte) => `%${byte.toString(16).padStart(2, "0")}`).join(""),
  );
  const extension = extname(path);
  return `${path.slice(0, path.length - extension.length)}.${safe}${extension}`;
}
