/** What Deno's own store throws once it has been closed. */
export function closedError(): Error {
  return new Deno.errors.BadResource("Bad resource ID");
}
