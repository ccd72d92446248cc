// deno task simulate [HISTORIES] [FIRST_SEED]. With one history, it prints what happened.
import { simulate } from "./history.ts";

const [histories = 10_000, firstSeed = 0] = Deno.args.map(Number);
if (!Number.isSafeInteger(histories) || histories < 1 || !Number.isSafeInteger(firstSeed)) {
  throw new TypeError("Give the number of histories, and then the first seed");
}

const total = { acknowledged: 0, safe: 0, excused: 0, violations: 0 };
for (let seed = firstSeed; seed < firstSeed + histories; seed++) {
  const { violation, acknowledged, promotions, lines } = await simulate(seed, {
    logs: histories === 1,
  });
  for (const line of lines) console.log(line);
  if (violation) console.log(`Seed ${seed}: ${violation}`);
  total.acknowledged += acknowledged;
  total.safe += promotions.safe;
  total.excused += promotions.excused;
  total.violations += Number(violation !== undefined);
}
console.log(
  `${histories} histories, ${total.acknowledged} commits acknowledged, ${total.safe} promotions ` +
    `that may lose none and ${total.excused} that may, ${total.violations} violations`,
);
Deno.exitCode = Math.min(1, total.violations);
