// Another program that sets random entries of the same database, one after another.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { entry } from "./workload.ts";

/** Resolves once the child has committed. It ends when its input closes. */
export async function writerProcess(address: string, size: number): Promise<AsyncDisposable> {
  const child = spawn(Deno.execPath(), ["run", "-A", import.meta.filename!, address, `${size}`], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  await Promise.race([
    once(child.stdout, "data"),
    exited.then(() => Promise.reject(new Error("The writer did not start"))),
  ]);
  return {
    async [Symbol.asyncDispose]() {
      child.stdin.end();
      await exited;
    },
  };
}

if (import.meta.main) {
  const { openKv } = await import("../kv/mod.ts");
  using kv = await openKv(Deno.args[0]);
  const write = () => kv.set(...entry(Math.floor(Math.random() * Number(Deno.args[1]))));
  let isOver = false;
  new Response(Deno.stdin.readable).arrayBuffer().then(() => isOver = true);
  await write();
  console.log("writing");
  while (!isOver) await write();
}
