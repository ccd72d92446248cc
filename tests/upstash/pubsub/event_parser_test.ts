import assert from "node:assert/strict";
import * as fc from "fast-check";
import { EventParser } from "../../../upstash/pubsub/event_stream.ts";

const START = "message,c,";

Deno.test("events are read whole, in either form, wherever the stream is cut", () => {
  const message = fc.array(fc.constantFrom("a", "\n", " ", ",", ":", "data: ", "é", "\r"))
    .map((pieces) => START + pieces.join(""));
  const stream = fc.tuple(
    fc.array(message),
    fc.constantFrom("\n", "\r\n"),
    fc.boolean(),
    fc.integer({ min: 1, max: 40 }),
  );
  fc.assert(
    fc.property(stream, ([messages, newline, blankLines, step]) => {
      const events = ["subscribe,c,1", ...messages];
      const text = events.map((event) =>
        event.split("\n").map((line) => `data: ${line}${newline}`).join("") +
        (blankLines ? newline : "")
      ).join("");
      const parser = new EventParser(START);
      for (let at = 0; at < text.length; at += step) parser.feed(text.slice(at, at + step));
      assert.equal(parser.undecidedLines > 0, !blankLines && messages.length > 0);
      if (!blankLines) parser.endEvent();
      assert.deepEqual(parser.events, events);
    }),
    { seed: 1, numRuns: 500 },
  );
});

Deno.test("a message whose lines are not marked as data is an error, not its first line", () => {
  for (const blank of ["", "\n"]) {
    for (const rest of ["second\n", "\nthird\n"]) {
      const parser = new EventParser(START);
      const text = `data: subscribe,c,1\n${blank}data: ${START}first\n${rest}`;
      assert.throws(() => parser.feed(text), { code: "INVALID_RESPONSE" });
      assert.deepEqual(parser.events, ["subscribe,c,1"]);
    }
  }
});

Deno.test("a line that comes after its message was given is an error", () => {
  const parser = new EventParser(START);
  parser.feed(`data: subscribe,c,1\ndata: ${START}first\n: comment\n`);
  parser.endEvent();
  assert.throws(() => parser.feed("data: second\n"), { code: "INVALID_RESPONSE" });
});
