/** A released call or turn. It sends heartbeats until it is reported, which happens once. */

import type { Decision } from "./answers.js";
import type { Connection } from "./connection.js";
import { AbortedError } from "./errors.js";
import type { Outbox } from "./outbox.js";
import { type Body, describe, identifier, recordable } from "./values.js";

const MAX_HEARTBEAT_INTERVAL_MS = 30_000; // how long a cancel or a halt can go unnoticed

export type Money = string | number;
export type Action = "call" | "finish" | "reply" | "text";

export interface ResultOptions {
  cost?: Money;
  subjects?: string[];
  /** The result holds a stranger's text, though the policy does not say so of this tool. */
  external?: boolean;
}

export interface UsageOptions {
  /** The provider's own usage object. Without it, a reported turn costs its hold. */
  usage?: unknown;
  usageFormat?:
    | "fuseone"
    | "openai-chat"
    | "openai-responses"
    | "anthropic"
    | "bedrock"
    | "gemini"
    | "cohere";
  servedModel?: string;
  /** The usage is partial or a guess, so the turn costs at least its hold. */
  estimated?: boolean;
  /** How often the provider ran each of its own tools. */
  providerTools?: Record<string, number>;
}

/** The reports which say that a release was never used. */
export const UNUSED = {
  calls: { error: { code: "not_run", message: "The tool never started.", no_effect: true } },
  turns: { error: { code: "not_sent", message: "The request was never sent.", retrying: true } },
};

/** @internal */
export interface Release {
  decision: Decision;
  target: string;
  connection: Connection;
  outbox: Outbox;
}

abstract class Permit {
  readonly decision: Decision;
  readonly #release: Release;
  readonly #stop = new AbortController();
  readonly #heartbeats: ReturnType<typeof setInterval>;
  #closing?: Promise<void>;

  /** @internal */
  constructor(release: Release) {
    this.decision = release.decision;
    this.#release = release;
    const deadlineMs = (this.decision.deadline_s ?? Infinity) * 1000;
    const intervalMs = Math.min(deadlineMs / 3, MAX_HEARTBEAT_INTERVAL_MS);
    this.#heartbeats = setInterval(() => this.#beat(), intervalMs);
    (this.#heartbeats as { unref?: () => void }).unref?.(); // they keep no process alive
  }

  /** Aborted with an `AbortedError` once a heartbeat has answered "stop". */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  async #beat(): Promise<void> {
    const { connection, target } = this.#release;
    // Work that was released is not aborted for an outage: its result is still wanted.
    const answer = await connection.post(`${target}/heartbeat`, {}).catch(() => undefined);
    if (answer && answer.action !== "continue" && !this.#closing) {
      clearInterval(this.#heartbeats);
      this.#stop.abort(new AbortedError(String(answer.code ?? "stop")));
    }
  }

  /** Only the first report counts, unless the Gate refused it as malformed. */
  protected close(report: Body, mayHold = false): Promise<void> {
    clearInterval(this.#heartbeats);
    const { outbox, target } = this.#release;
    return (this.#closing ??= outbox.send(`${target}/result`, report, mayHold).catch((error) => {
      this.#closing = undefined;
      throw error;
    }));
  }
}

function failure(code: string, message: unknown): Body {
  const said = message instanceof Error ? describe(message) : recordable(message).value;
  return { code: code.slice(0, 1000), message: said };
}

/** Permission to run one tool once. A result that taints is never held: others must see that. */
export class Call extends Permit {
  report(result: unknown, options: ResultOptions = {}): Promise<void> {
    const { value, converted } = recordable(result);
    return this.close({ result: value, converted, ...options }, !options.external);
  }

  /** Without `noEffect`, the Gate never releases an equal write again. */
  fail(
    code: string,
    message?: unknown,
    { noEffect = false, ...options }: ResultOptions & { noEffect?: boolean } = {},
  ): Promise<void> {
    const error = { ...failure(code, message), no_effect: noEffect };
    return this.close({ error, ...options }, !options.external);
  }

  /** Gives back a release that was not used, so that an equal one can be given later. */
  withdraw(): Promise<void> {
    return this.close(UNUSED.calls, true);
  }
}

function metering(options: UsageOptions): Body {
  return {
    usage: options.usage == null ? undefined : recordable(options.usage).value,
    usage_format: options.usageFormat,
    served_model: identifier(options.servedModel),
    estimated: options.estimated,
    provider_tools: options.providerTools,
  };
}

/** Permission for one model request. */
export class Turn extends Permit {
  report(
    action: Action,
    options: UsageOptions & { output?: unknown; partial?: boolean } = {},
  ): Promise<void> {
    const output = options.output === undefined ? undefined : recordable(options.output).value;
    const report = { action, output, partial: options.partial, ...metering(options) };
    return this.close(report, action === "call"); // no question follows any other at once
  }

  /** Parks the run unless `retrying`. It is free unless it has a `usage` or is `estimated`. */
  fail(
    code: string,
    message?: unknown,
    options: UsageOptions & { retrying?: boolean } = {},
  ): Promise<void> {
    const error = { ...failure(code, message), retrying: options.retrying };
    return this.close({ error, ...metering(options) });
  }

  /** Gives back a release that was not used. */
  withdraw(): Promise<void> {
    return this.close(UNUSED.turns, true);
  }
}
