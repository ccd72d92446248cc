import assert from "node:assert/strict";
import { startRemoteKv, startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { type EntryInput, multiSet, openKv } from "@scope/kvkit/kv";
import { numbered } from "../support/kv.ts";
import { finished, ROOT, type RunOptions, spawnDeno, tempDir } from "../support/run_deno.ts";

export const CLI_ARGS = ["run", "-A", "--quiet", `--config=${ROOT}deno.json`, `${ROOT}cli/mod.ts`];

/** Runs the command line as a process, with no terminal. */
export function kvkit(args: string[], options: RunOptions & { input?: string } = {}) {
  return finished(spawnDeno([...CLI_ARGS, ...args], options), options.input);
}

/**
 * Runs commands that read no input one after another in one process, since starting a process costs
 * far more than a command that fails at once.
 */
export async function kvkitEach(commands: string[][], options: RunOptions = {}) {
  const args = [...CLI_ARGS.slice(0, -1), `${ROOT}tests/cli/run_each.ts`];
  const { stdout, stderr } = await finished(spawnDeno(args, options), JSON.stringify(commands));
  const [outputs, errors] = [stdout, stderr].map((text) => text.split("\0"));
  assert.equal(errors.length, 2 * commands.length + 1, stderr);
  return commands.map((_, index) => ({
    stdout: outputs[index],
    stderr: errors[2 * index],
    code: Number(errors[2 * index + 1]),
  }));
}

/** Starts the command line on a terminal, which script(1) supplies. */
export function spawnOnTerminal(words: string[], { cwd }: RunOptions): Deno.ChildProcess {
  const command = [Deno.execPath(), ...CLI_ARGS, ...words];
  const args = Deno.build.os === "darwin"
    ? ["-q", "/dev/null", ...command]
    : ["-qec", forShell(command), "/dev/null"];
  const io = { stdin: "piped", stdout: "piped", stderr: "piped" } as const;
  return new Deno.Command("script", { args, cwd, ...io }).spawn();
}

export function forShell(words: string[]): string {
  return words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");
}

/** The result that `--json` prints. */
export async function kvkitJson(args: string[], options?: RunOptions) {
  const { stdout, stderr } = await kvkit([...args, "--json"], options);
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

export function filesIn(folder: string): string[] {
  return Array.from(Deno.readDirSync(folder), ({ name }) => name)
    .filter((name) => !/-(wal|shm)$/.test(name)).sort();
}

/** The lines on stdout of a command that must succeed. */
export async function linesOf(args: string[], options?: RunOptions & { input?: string }) {
  const { code, stdout, stderr } = await kvkit(args, options);
  assert.equal(code, 0, stderr);
  return stdout.split("\n").slice(0, -1);
}

/** The lines on stdout of several commands in one process, which must all succeed. */
export async function linesOfEach(commands: string[][], options?: RunOptions) {
  return (await kvkitEach(commands, options)).map(({ code, stdout, stderr }) => {
    assert.equal(code, 0, stderr);
    return stdout.split("\n").slice(0, -1);
  });
}

export type Entries = EntryInput<Deno.KvKey, unknown>[];

/** A folder whose app.db holds `entries`. */
export async function app(entries: Entries = numbered(3)) {
  const folder = await tempDir();
  const kv = await openKv(`${folder.path}/app.db`);
  assert((await multiSet(entries, { kv })).ok);
  const close = () => (kv.close(), folder[Symbol.asyncDispose]());
  return { kv, cwd: folder.path, [Symbol.asyncDispose]: close };
}

/** An empty store, with its operand and what a command needs to reach it. */
export interface KvUnderTest extends Required<RunOptions> {
  kv: Deno.Kv;
  store: string;
  kind: "file" | "remote" | "valkey" | "upstash";
}

/** Declares a test on each of these kinds of Deno KV. */
export function testOnKv(
  name: string,
  kinds: KvUnderTest["kind"][],
  body: (at: KvUnderTest) => Promise<void>,
) {
  for (const kind of kinds) {
    Deno.test(`${kind}: ${name}`, async () => {
      await using cleanUp = new AsyncDisposableStack();
      const { kv, cwd } = cleanUp.use(await app([]));
      const at: KvUnderTest = { kv, cwd, kind, store: "app.db", env: {} };
      if (kind === "remote") {
        const remote = cleanUp.use(await startRemoteKv());
        [at.kv, at.store] = [remote.kv, remote.url];
      } else if (kind !== "file") {
        const server = cleanUp.use(await (kind === "valkey" ? startValkey() : startUpstash()));
        at.kv = cleanUp.use(await openKv(server.client, { name: "my shop" }));
        at.store = `kv+${server.url.replace("http", "upstash")}#my%20shop`;
        if ("token" in server) at.env.UPSTASH_REDIS_REST_TOKEN = server.token;
      }
      await body(at);
    });
  }
}
