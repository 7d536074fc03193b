/** Tools of the AI SDK that ask the Gate before they run. */

import type { ToolSet } from "ai";

import { FuseOneError } from "./errors.js";
import { type CallOptions, reportThrown, type Run } from "./run.js";

export interface ToolOptions {
  participant?: string;
  /** Options that depend on the call, such as an idempotency key. */
  perCall?: (tool: string, input: unknown) => CallOptions | undefined;
}

/** The SDK gives the model this in place of a result. Its `cause` is the client's own error. */
export class NotRunError extends Error {
  override name = "NotRunError";

  constructor(override readonly cause: FuseOneError) {
    super(cause.forModel);
  }

  override toString(): string {
    return this.message;
  }
}

type Execute = (input: unknown, options: { abortSignal?: AbortSignal }) => unknown;

const guardedNames = new WeakMap<Run, Set<string>>();

/** @internal */
export function isGuarded(run: Run, tool: string): boolean {
  return guardedNames.get(run)?.has(tool) ?? false;
}

/** Copies of the tools, under the names that the policy knows them by. */
export function guardTools<Tools extends ToolSet>(
  run: Run,
  tools: Tools,
  options: ToolOptions = {},
): Tools {
  const names = guardedNames.get(run) ?? new Set();
  guardedNames.set(run, names);
  const copies = Object.entries(tools).map(([name, tool]) => {
    if (!tool.execute) return [name, tool];
    names.add(name);
    const own = tool.execute as Execute;
    const outputs: Execute = (input, call) =>
      gated(run, name, input, call, own.bind(tool), options);
    // The SDK shows each output of a generator as it comes, and takes the last for the result.
    const execute: Execute =
      own.constructor.name === "AsyncGeneratorFunction"
        ? outputs
        : (input, call) => last(outputs(input, call) as AsyncIterable<unknown>);
    return [name, { ...tool, execute }];
  });
  return Object.fromEntries(copies);
}

async function last(outputs: AsyncIterable<unknown>): Promise<unknown> {
  let latest: unknown;
  for await (latest of outputs);
  return latest;
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof Object(value)[Symbol.asyncIterator] === "function";
}

function forModel(error: unknown): unknown {
  return error instanceof FuseOneError ? new NotRunError(error) : error;
}

async function* gated(
  run: Run,
  name: string,
  input: unknown,
  context: { abortSignal?: AbortSignal },
  execute: Execute,
  { participant, perCall }: ToolOptions,
): AsyncGenerator<unknown> {
  const options = { participant, signal: context.abortSignal, ...perCall?.(name, input) };
  const isObject = typeof input === "object" && input !== null && !Array.isArray(input);
  const call = await run.permit(name, isObject ? input : { input }, options).catch((error) => {
    throw forModel(error);
  });
  try {
    const signals = context.abortSignal ? [call.signal, context.abortSignal] : [call.signal];
    const given = execute(input, { ...context, abortSignal: AbortSignal.any(signals) });
    let result: unknown;
    if (isAsyncIterable(given)) for await (result of given) yield result;
    else yield (result = await given);
    await call.report(result);
  } catch (error) {
    const thrown = await reportThrown(call, error, options);
    throw call.signal.aborted ? forModel(thrown) : thrown;
  } finally {
    await call.fail("cancelled", "Its caller stopped reading its output."); // if not yet reported
  }
}
