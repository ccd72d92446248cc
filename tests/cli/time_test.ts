import assert from "node:assert/strict";
import { formatTime, parseKeep, parseTime } from "../../cli/time.ts";

Deno.test("a time is ISO 8601, a local time, or a while ago", () => {
  const now = new Date(2026, 2, 5, 14, 30);
  const utc = new Date("2026-03-05T14:04:00Z");
  for (
    const [text, time] of [
      ["2026-03-05T14:04:00Z", utc],
      ["20260305T1404Z", utc],
      ["2026-03-05T09:34-04:30", utc],
      ["2026-03-05 15:04:00,0004+01", utc],
      ["2026-03-05T14:04:05.6", new Date(2026, 2, 5, 14, 4, 5, 600)],
      ["2026-03-05", new Date(2026, 2, 5)],
      ["14:04", new Date(2026, 2, 5, 14, 4)],
      ["23:50:10", new Date(2026, 2, 4, 23, 50, 10)],
      ["10m ago", new Date(+now - 600_000)],
      ["1h 30 minutes ago", new Date(+now - 5_400_000)],
      [formatTime(now), now],
    ] as const
  ) assert.deepEqual(parseTime(text, now), time, text);
  for (
    const text of [
      "",
      "10m",
      "ago",
      "5 moons ago",
      "2026-02-30",
      "25:00",
      "14:60",
      "1404",
      "03/05/2026",
    ]
  ) {
    assert.throws(() => parseTime(text, now), /must be a time/, text);
  }
});

Deno.test("a length of time needs its unit", () => {
  assert.deepEqual(["30d", "1.5h", "forever"].map(parseKeep), [2_592_000_000, 5_400_000, Infinity]);
  for (const text of ["30", "0d", "-1d", "1mo"]) {
    assert.throws(() => parseKeep(text), /length of time/);
  }
});
