// Runs a fixture's server in a process of its own, so that it does not share the client's thread.
import { createInterface } from "node:readline";
import { spawn } from "node:child_process";
import { once } from "node:events";

type Starter = "startRemoteKv" | "startUpstash";

export interface ServerProcess extends AsyncDisposable {
  url: string;
  token: string;
}

/** Calls the fixture `starter` with `args` in a child, which ends when its input closes. */
export async function serverProcess(starter: Starter, ...args: unknown[]): Promise<ServerProcess> {
  const child = spawn(
    Deno.execPath(),
    ["run", "-A", import.meta.filename!, starter, JSON.stringify(args)],
    { stdio: ["pipe", "pipe", "inherit"] },
  );
  const exited = once(child, "exit");
  for await (const line of createInterface({ input: child.stdout })) {
    return {
      ...JSON.parse(line),
      async [Symbol.asyncDispose]() {
        child.stdin.end();
        await exited;
      },
    };
  }
  throw new Error(`${starter} did not start`);
}

if (import.meta.main) {
  const fixtures = await import("../fixtures/mod.ts");
  await using server = await fixtures[Deno.args[0] as Starter](...JSON.parse(Deno.args[1]) as []);
  console.log(JSON.stringify({ url: server.url, token: server.token }));
  await new Response(Deno.stdin.readable).arrayBuffer();
}
