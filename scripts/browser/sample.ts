// A small shop with a queue and a past, and with keys and values that are awkward to show.
import { backup, multiSet, processQueue, setBlob } from "@scope/kvkit/kv";

const NAMES = [
  "Ada Lovelace",
  "Grace Hopper",
  "Émilie du Châtelet",
  "Софья Ковалевская",
  "Alan Turing",
];
export const MARKUP = `<script>document.title = "ran"</script><img src=x onerror="alert(1)">`;
/** One red pixel. */
const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const SVG = `<svg xmlns="http://www.w3.org/2000/svg" width="160" height="90">
  <rect width="160" height="90" rx="12" fill="teal"/><script>alert(1)</script>
</svg>`;

export function order(id: number) {
  return {
    customer: NAMES[id % NAMES.length],
    total: (id * 7919) % 90_000 / 100,
    paid: id % 3 > 0,
    placed: new Date(Date.UTC(2026, 0, 1) + id * 3_600_000),
    items: [{ sku: `SKU-${id % 17}`, quantity: 1 + id % 4 }],
    ...id % 10 === 0 && { note: "Leave it at the door.\nRing twice." },
  };
}

export async function fillShop(kv: Deno.Kv, backupPath: string): Promise<void> {
  const circle: Record<string, unknown> = { name: "holds itself" };
  circle.self = circle;
  const odd: [Deno.KvKeyPart, unknown][] = [
    ["", ""],
    ["a very long key part ".repeat(30), "A long text. ".repeat(200)],
    [MARKUP, MARKUP],
    [new Uint8Array([0, 1, 254, 255]), Uint8Array.from({ length: 300 }, (_, index) => index)],
    [2n ** 70n, new Deno.KvU64(42n)],
    [-0, null],
    [true, undefined],
    ["7", "7"],
    ["مرحبا \u202e\0", [1, 2.5, NaN]],
    ["circle", circle],
    ["types", {
      name: "Ada",
      born: new Date("1815-12-10T00:00:00Z"),
      balance: 2n ** 70n,
      roles: new Set(["admin", "author"]),
      limits: new Map<unknown, unknown>([["daily", 5], [7, { burst: true }]]),
      salt: new Uint8Array([222, 173, 190, 239]),
      pattern: /^a.*z$/i,
      address: { city: "London", lines: ["12 St James's Square", ""], floor: null },
      error: Object.assign(new TypeError("no such plan"), { stack: "TypeError: no such plan" }),
    }],
  ];
  await multiSet([
    ...Array.from({ length: 240 }, (_, id) => ({ key: ["orders", id], value: order(id) })),
    ...NAMES.map((name, id) => ({
      key: ["sessions", `s-${id}`],
      value: { name },
      expireIn: 3_600_000,
    })),
    ...["north", "south"].map((shop) => ({ key: ["shops", shop, "stock", 1], value: 12 })),
    ...odd.map(([part, value]) => ({ key: ["odd", part], value })),
  ], { kv });
  const png = Uint8Array.from(atob(PNG), (character) => character.charCodeAt(0));
  await setBlob(["files", "dot.png"], png, { kv, type: "image/png" });
  await setBlob(["files", "logo.svg"], new Blob([SVG], { type: "image/svg+xml" }), { kv });
  await setBlob(["files", "page.html"], new Blob([MARKUP], { type: "text/html" }), { kv });

  for (const order of [3, 6, 9]) {
    await kv.enqueue({ kind: "invoice", order }, { backoffSchedule: [] });
  }
  await kv.enqueue(MARKUP, { backoffSchedule: [] });
  await processQueue(() => Promise.reject(new Error("The mail server answered 550")), { kv });
  for (const id of [1, 2, 3]) {
    await kv.enqueue({ kind: "reminder", to: NAMES[id] }, { delay: id * 3_600_000 });
  }
  await kv.enqueue({ kind: "report", month: new Date("2026-01-01") });

  await backup(kv, backupPath);
  await kv.set(["orders", 1], { ...order(1), paid: false, coupon: "SPRING" });
  await backup(kv, backupPath);
  // A bad deploy, a step of the chart later.
  await new Promise((resolve) => setTimeout(resolve, 1100));
  await multiSet([1, 2, 3, 4].map((id) => [["orders", id], { ...order(id), total: 0 }]), { kv });
  await kv.atomic().delete(["orders", 5]).set(["orders", 240], order(240)).commit();
  await backup(kv, backupPath);
}
