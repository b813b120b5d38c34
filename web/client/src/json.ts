/** JSON in which an integer keeps every digit: one that a number would round is a `bigint`. */

// TypeScript does not declare these yet.
interface Context {
  source: string;
}
declare const JSON: {
  parse(
    text: string,
    reviver?: (key: string, value: unknown, context: Context) => unknown,
  ): unknown;
  stringify: typeof globalThis.JSON.stringify;
  rawJSON(text: string): unknown;
};

export function parseJson(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text); // A reviver is several times slower.
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)
      ? BigInt(source)
      : value,
  );
}

export function stringifyJson(value: unknown, indent?: number): string {
  const exact = (_: string, each: unknown) =>
    typeof each === "bigint" ? JSON.rawJSON(String(each)) : each;
  return JSON.stringify(value, exact, indent);
}
