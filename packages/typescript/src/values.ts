/** Values as JSON: exactly for what the Gate judges, and by any means for what it records. */

import { FuseOneError } from "./errors.js";

export type Body = Record<string, unknown>;

const MAX_NAME_CHARACTERS = 128;

function simpler(value: unknown): unknown {
  if (typeof value === "bigint") {
    return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  }
  if (value instanceof Set) return [...value];
  if (value instanceof Map && [...value.keys()].every((key) => typeof key === "string")) {
    return Object.fromEntries(value);
  }
  return value;
}

/** Throws where JSON would lose something, since two calls could then look the same. */
export function exact<T extends object>(value: T): T {
  const replacer = (_: string, given: unknown) => {
    const part = simpler(given);
    const tag = Object.prototype.toString.call(part).slice(8, -1);
    const fits = /^(Object|Array|String|Boolean|Null|Undefined|Uint8Array)$/.test(tag);
    if (fits || Number.isFinite(part)) return part;
    throw new TypeError(`${typeof part === "number" ? part : `a ${tag}`} has no JSON form`);
  };
  try {
    return JSON.parse(JSON.stringify(value, replacer));
  } catch (error) {
    throw new FuseOneError(`the Gate cannot judge this: ${describe(error)}`);
  }
}

/** Never throws, since the tool has already run. */
export function recordable(value: unknown): { value: unknown; converted: boolean } {
  try {
    return { value: exact({ value }).value ?? null, converted: false };
  } catch {
    try {
      const text = JSON.stringify(value, (_, part) => simpler(part));
      return { value: JSON.parse(text), converted: true };
    } catch {
      return { value: describe(value), converted: true };
    }
  }
}

export function describe(value: unknown): string {
  try {
    return value instanceof Error ? value.message : String(value);
  } catch {
    return `<${typeof value}>`;
  }
}

export function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(recordable(value).value);
}

/** The name as an identifier that the Gate takes. */
export function identifier(name: string | undefined): string | undefined {
  const plain = name?.replace(/[^\w$@.:/+-]/g, "-").replace(/^[.:/+-]+/, "");
  return plain?.slice(0, MAX_NAME_CHARACTERS) || undefined;
}
