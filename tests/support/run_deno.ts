import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../../", import.meta.url));

/** A temporary folder that `await using` removes. */
export async function tempDir() {
  const path = await Deno.makeTempDir({ prefix: "kvkit-test-" });
  return { path, [Symbol.asyncDispose]: () => Deno.remove(path, { recursive: true }) };
}

export interface RunOptions {
  env?: Record<string, string>;
  cwd?: string;
}

export function spawnDeno(args: string[], { env, cwd = ROOT }: RunOptions = {}) {
  return new Deno.Command(Deno.execPath(), {
    args,
    cwd,
    env: { NO_COLOR: "1", DENO_NO_UPDATE_CHECK: "1", ...env },
    stdin: "piped",
    stdout: "piped",
    stderr: "piped",
  }).spawn();
}

export async function finished(child: Deno.ChildProcess, input = "") {
  const fed = ReadableStream.from([input]).pipeThrough(new TextEncoderStream())
    .pipeTo(child.stdin).catch(() => {});
  const { code, stdout, stderr } = await child.output();
  await fed;
  const text = new TextDecoder();
  return { code, stdout: text.decode(stdout), stderr: text.decode(stderr) };
}

/** Runs `source` as a program of its own, with `flags` and nothing more. */
export function runProgram(source: string, flags: string[], options?: RunOptions) {
  return finished(spawnDeno(["run", "--no-prompt", ...flags, "-"], options), source);
}
