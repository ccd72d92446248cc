// When a worker dies, nobody knows which of its messages killed it. So a message that has seen some
// deaths is a suspect and runs alone, and only further deaths make it fail.

/** After this many crashes a message is a suspect. One is an ordinary restart. */
export const SUSPECT_CRASHES = 2;
/** A message fails once this many workers in a row have died with it. */
export const MOST_CRASHES = 4;

export function crashError(id: string, crashes: number): Error {
  return new Error(
    `The message ${id} has failed: ${crashes} workers in a row died while they had it`,
  );
}
