import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));

/** Runs a program with this process's output, and throws if it fails. */
export async function run(
  program: string,
  args: string[],
  options: Deno.CommandOptions = {},
): Promise<void> {
  const { code } = await new Deno.Command(program, { args, cwd: ROOT, ...options }).spawn().status;
  if (code !== 0) throw new Error(`Exit code ${code} from ${program} ${args.join(" ")}`);
}

export function deno(args: string[], options?: Deno.CommandOptions): Promise<void> {
  return run(Deno.execPath(), args, options);
}
