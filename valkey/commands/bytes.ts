/** Binary data that is sent as it is, as a key or a value. */
export type Bytes = ArrayBufferView | ArrayBufferLike;
