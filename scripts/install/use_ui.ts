// An app that mounts the page. It runs with no permission, so the page can fetch none of its files.
import { openKv } from "@scope/kvkit/kv";
import { uiHandler } from "@scope/kvkit/ui";

using kv = await openKv(":memory:");
await kv.set(["user", 1], { name: "Ada" });
const ui = uiHandler(kv, { token: "a-token" });

async function open(query: string): Promise<Response> {
  const headers = { authorization: "Bearer a-token" };
  const response = await ui(new Request(`http://localhost/admin/kv${query}`, { headers }));
  if (!response.ok) throw new Error(`${response.status} from ${query}`);
  return response;
}

const page = await (await open("")).text();
const assets = page.matchAll(/(?:stylesheet" href|script src)="([^"]+)"/g);
const responses = await Promise.all(Array.from(assets, ([, query]) => open(query)));
const types = responses.map(({ headers }) => headers.get("content-type")!.split(";")[0]);
const csv = await (await open("?view=download&format=csv")).text();

console.log(page.includes("Ada"), ...types, csv.trim().split("\n")[1]);
