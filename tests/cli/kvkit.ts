import { finished, ROOT, type RunOptions, spawnDeno } from "../support/run_deno.ts";

export const CLI_ARGS = ["run", "-A", "--quiet", `--config=${ROOT}deno.json`, `${ROOT}cli/mod.ts`];

/** Runs the command line as a process, with no terminal. */
export function kvkit(args: string[], options: RunOptions & { input?: string } = {}) {
  return finished(spawnDeno([...CLI_ARGS, ...args], options), options.input);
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
