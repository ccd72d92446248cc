export async function* mapPages<From, To>(
  open: () => AsyncIterable<From[]> | Promise<AsyncIterable<From[]>>,
  convert: (item: From) => To,
): AsyncGenerator<To[], void> {
  for await (const page of await open()) yield page.map((item) => convert(item));
}
