import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { relative } from "node:path";
import { run } from "../run.ts";

/** As much of JSR as `deno publish` and a consumer need, for one package kept in `folder`. */
export function startRegistry(folder: string, name: string, version: string) {
  const files = new Map<string, Uint8Array<ArrayBuffer>>();

  async function accept(tarball: Uint8Array): Promise<Response> {
    Deno.mkdirSync(`${folder}/files`, { recursive: true });
    Deno.writeFileSync(`${folder}/upload.tgz`, tarball);
    await run("tar", ["-xzf", "../upload.tgz"], { cwd: `${folder}/files` });
    for (const entry of readdirSync(`${folder}/files`, { recursive: true, withFileTypes: true })) {
      const path = `${entry.parentPath}/${entry.name}`;
      if (entry.isFile()) {
        files.set(`/${relative(`${folder}/files`, path)}`, Deno.readFileSync(path));
      }
    }
    return Response.json({ id: "upload", status: "success" });
  }

  function describeVersion(): Response {
    const manifest = Array.from(files, ([path, bytes]) => {
      const checksum = `sha256-${createHash("sha256").update(bytes).digest("hex")}`;
      return [path, { size: bytes.length, checksum }];
    });
    const { exports } = JSON.parse(Deno.readTextFileSync(`${folder}/files/deno.json`));
    return Response.json({ exports, manifest: Object.fromEntries(manifest) });
  }

  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const { pathname } = new URL(request.url);
    if (request.method === "POST") return await accept(await request.bytes());
    if (/^\/api\/scopes\/[^/]+\/packages\/[^/]+$/.test(pathname)) return Response.json({});
    if (pathname === `/${name}/meta.json`) return Response.json({ versions: { [version]: {} } });
    if (pathname === `/${name}/${version}_meta.json` && files.size > 0) return describeVersion();
    const file = files.get(pathname.replace(`/${name}/${version}`, ""));
    return file ? new Response(file) : Response.json({ code: "notFound" }, { status: 404 });
  });
  return {
    url: `http://127.0.0.1:${server.addr.port}/`,
    files,
    [Symbol.asyncDispose]: () => server.shutdown(),
  };
}
