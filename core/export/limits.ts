export const MAX_LINE_BYTES = 16 * 1024 * 1024;
/** How deep arrays, objects, Maps, Sets and error causes may nest in a line. */
export const MAX_DEPTH = 500;

export function tooDeep(): RangeError {
  return new RangeError(`nested deeper than ${MAX_DEPTH} levels`);
}
