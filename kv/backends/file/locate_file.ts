const VARIABLES = ["DENO_KV_DEFAULT_PATH", "DENO_KV_PATH_PREFIX", "DENO_KV_DB_MODE"];

/**
 * Where `Deno.openKv(path)` keeps its data: the path of a file, or ":memory:". Nothing if that is
 * not known, as for the default store, or if the variables that move it may not be read.
 */
export async function locateFile(path: string | undefined): Promise<string | undefined> {
  if (!VARIABLES.every((variable) => isGranted({ name: "env", variable }))) {
    if (path === undefined || await hasPrefix()) return undefined;
    return path === ":memory:" || await isInMemory(path) ? ":memory:" : path;
  }
  const [defaultPath, prefix = "", mode] = VARIABLES.map((name) => Deno.env.get(name));
  const named = path ?? (defaultPath || undefined);
  if (named === undefined || /^https?:\/\//.test(prefix + named)) return undefined;
  return mode === "memory" ? ":memory:" : prefix + named;
}

function isGranted(permission: Deno.PermissionDescriptor): boolean {
  return Deno.permissions.querySync(permission).state === "granted";
}

/** Deno refuses this name for its colon, unless it has put a prefix in front. */
function hasPrefix(): Promise<boolean> {
  return Deno.openKv(":\0").then(
    (kv) => (kv.close(), true),
    (error) => !/cannot start with ':'/.test(error.message),
  );
}

/**
 * A path below a regular file cannot exist, so this opens only if Deno keeps every store in memory.
 */
function isInMemory(file: string): Promise<boolean> {
  return Deno.openKv(`${file}/kv`).then((kv) => (kv.close(), true), () => false);
}
