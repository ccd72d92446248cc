import { startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import { open } from "./backends/redis/clients.ts";

export interface Store {
  kv: Deno.Kv;
  /** How a program of its own opens it: an expression, with `openKv` and `Valkey` in scope. */
  opener: string;
  revealsExpiry: boolean;
}

const STORES: Record<string, (own: AsyncDisposableStack) => Promise<Store>> = {
  async file(own) {
    const kv = own.use(await tempKv());
    return { kv, opener: `Deno.openKv(${JSON.stringify(kv.path)})`, revealsExpiry: true };
  },
  async remote(own) {
    const { kv, url } = own.use(await startRemoteKv());
    return { kv, opener: `Deno.openKv("${url}")`, revealsExpiry: false };
  },
  async Valkey(own) {
    const { client, port } = own.use(await startValkey());
    const kv = own.use(await open(client));
    return { kv, opener: `openKv(new Valkey(${port}))`, revealsExpiry: true };
  },
};

/** Declares a test on an empty file, remote and Valkey store. */
export function onEveryStore(name: string, check: (store: Store) => Promise<void>) {
  for (const [kind, start] of Object.entries(STORES)) {
    Deno.test(`${kind}: ${name}`, async () => {
      await using own = new AsyncDisposableStack();
      await check(await start(own));
    });
  }
}

/** Arguments of `deno` that run `body` with `kv` open on the store. */
export function program({ opener }: Store, body: string): string[] {
  const imports = 'import { openKv, setBlob, Valkey } from "@scope/kvkit";';
  return ["eval", `${imports} const kv = await ${opener}; ${body}; Deno.exit();`];
}
