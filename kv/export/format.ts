// What the writer and the reader of the export format agree on. docs/internals/export-formats.md describes it.

/** The type of a value that has no readable form, and is kept as V8's own bytes. */
export const V8_TYPE = "v8";
export const INVALID_DATE = "Invalid Date";

export const ERROR_TYPES: ReadonlyMap<string, ErrorConstructor> = new Map(
  [Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError]
    .map((type) => [type.name, type]),
);

type ViewConstructor = new (buffer: ArrayBuffer) => ArrayBufferView;

export const VIEW_TYPES: ReadonlyMap<string, ViewConstructor> = new Map(
  [
    DataView,
    Int8Array,
    Uint8Array,
    Uint8ClampedArray,
    Int16Array,
    Uint16Array,
    Int32Array,
    Uint32Array,
    Float32Array,
    Float64Array,
    BigInt64Array,
    BigUint64Array,
  ].map((type) => [type.name, type]),
);
