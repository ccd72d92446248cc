// Every supported Deno has these two methods, but the types of Deno 2.5 lack them.

interface Base64Options {
  alphabet?: "base64url";
  omitPadding?: boolean;
}

export function fromBase64(text: string, options?: Base64Options): Uint8Array<ArrayBuffer> {
  return (Uint8Array as unknown as { fromBase64: typeof fromBase64 }).fromBase64(text, options);
}

export function toBase64(bytes: Uint8Array, options?: Base64Options): string {
  return (bytes as unknown as { toBase64(options?: Base64Options): string }).toBase64(options);
}
