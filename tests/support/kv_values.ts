import * as fc from "fast-check";

export const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.string({ unit: "binary" }), fc.double(), fc.bigInt(), fc.boolean()),
    fc.oneof(fc.integer(), fc.string({ maxLength: 40 })),
    fc.constantFrom(null, undefined, /[/]\n/m),
    fc.date({ noInvalidDate: true }),
    fc.oneof(fc.uint8Array(), fc.int32Array(), fc.float64Array(), fc.bigUint64Array()),
    fc.array(tie("value")),
    fc.sparseArray(tie("value"), { maxLength: 4 }),
    tie("value").map((twice) => [twice, { twice }]),
    fc.array(tie("value")).map((members) => new Set(members)),
    fc.array(fc.tuple(fc.string(), tie("value"))).map((pairs) => new Map(pairs)),
    fc.dictionary(fc.string(), tie("value"), { noNullPrototype: true }),
  ),
}));
