/** One run, as its agent's code drives it. */

import type { RunView } from "./answers.js";
import { checked, type Connection, route } from "./connection.js";
import { AbortedError, AlreadyDoneError, GateUnavailableError, RequestError } from "./errors.js";
import { Call, type Money, Turn } from "./permits.js";
import { type WaitOptions, poll, Questions } from "./questions.js";
import { type Body, describe, exact, recordable } from "./values.js";

const MAX_REASON_CHARACTERS = 10_000;
const STOPPED_MEANWHILE = 409;

export interface Ceilings {
  cost?: Money;
  tokens?: number;
  turns?: number;
  calls?: number;
  steps?: number;
}

export interface CallOptions extends WaitOptions {
  /** Money to hold while the call runs. */
  estimate?: Money;
  /** An idempotency key: one side effect across all of the agent's runs. */
  key?: string;
  subjects?: string[];
  participant?: string;
  local?: { base?: string; resolved?: Record<string, string[]>; definition?: string };
  /** Whether the tool has certainly changed nothing, after it has thrown this. */
  noEffect?: (error: unknown) => boolean;
}

export interface TurnOptions extends WaitOptions {
  estimate?: { inputTokens: number; outputTokens: number };
  participant?: string;
}

/** @internal */
export function readRun(body: Body): RunView {
  return checked(body, { id: "string", status: "string", tainted: "boolean", spend: "object" });
}

/** @internal Reports what a released tool threw, and gives the error for its caller. */
export async function reportThrown(call: Call, error: unknown, options: CallOptions) {
  const thrown = call.signal.aborted ? call.signal.reason : error;
  const name = error instanceof Error ? String(error.name) : "error";
  const noEffect = options.noEffect?.(error) === true;
  await call.fail(thrown instanceof AbortedError ? "aborted" : name, error, { noEffect });
  return thrown;
}

export class Run {
  readonly id: string;
  /** The run's page. */
  readonly link: string;
  /** The run as the Gate last showed it to this object. */
  view: RunView;
  readonly #connection: Connection;
  readonly #questions: Questions;
  readonly #patience: WaitOptions;

  /** @internal */
  constructor(connection: Connection, view: RunView, patience: WaitOptions) {
    this.id = view.id;
    this.link = `${connection.url}/runs/${view.id}`;
    this.view = view;
    this.#connection = connection;
    this.#questions = new Questions(connection, view.id);
    this.#patience = patience;
  }

  /** What people wrote for the model, where no refusal carried it. The middleware passes it on. */
  get told(): readonly string[] {
    return this.#questions.told;
  }

  /** Asks whether the tool may run, and throws a `RefusedError` if it may not. */
  async permit(tool: string, args: object, options: CallOptions = {}): Promise<Call> {
    const { key, subjects, participant, local } = options;
    const estimate = options.estimate === undefined ? undefined : { cost: options.estimate };
    const question = exact({ tool, arguments: args, estimate, key, subjects, participant, local });
    return new Call(await this.#questions.release("calls", question, this.#waiting(options)));
  }

  /**
   * Asks, does the work and reports it. For a repeat, gives the earlier result as it was recorded.
   * The work can watch `call.signal`, and can report by itself to give a cost.
   */
  async call<T>(
    tool: string,
    args: object,
    work: (call: Call) => T | PromiseLike<T>,
    options: CallOptions = {},
  ): Promise<T> {
    let call: Call, result: T;
    try {
      call = await this.permit(tool, args, options);
    } catch (error) {
      if (!(error instanceof AlreadyDoneError && "result" in error.decision)) throw error;
      return error.decision.result as T;
    }
    try {
      result = await work(call);
    } catch (error) {
      throw await reportThrown(call, error, options);
    }
    await call.report(result);
    return result;
  }

  /** Asks whether a model request may be sent, and throws a `RefusedError` if it may not. */
  async turn(provider: string, model: string, options: TurnOptions = {}): Promise<Turn> {
    const { estimate: given, participant } = options;
    const estimate = given && {
      input_tokens: given.inputTokens,
      output_tokens: given.outputTokens,
    };
    const question = { provider, model, estimate, participant };
    return new Turn(await this.#questions.release("turns", question, this.#waiting(options)));
  }

  /**
   * During the work, a report returns at once and is sent with the run's next question.
   * If none comes, it is sent after a tenth of a second, or when the work ends.
   */
  batch<T>(work: () => T | PromiseLike<T>): Promise<T> {
    return this.#questions.outbox.holding(work);
  }

  /** Records a person's next message, or with `external` a stranger's. */
  message(content: unknown, options: { external?: boolean; subjects?: string[] } = {}) {
    return this.#act("messages", { content: recordable(content).value, ...options });
  }

  resume(options: { ceilings?: Ceilings; note?: string } = {}): Promise<RunView> {
    return this.#act("resume", options);
  }

  finish(answer?: unknown): Promise<RunView> {
    const body = answer === undefined ? {} : { answer: recordable(answer).value };
    return this.#act("finish", body, true);
  }

  fail(reason?: string): Promise<RunView> {
    return this.#act("fail", { reason });
  }

  cancel(reason?: string): Promise<RunView> {
    return this.#act("cancel", { reason });
  }

  refresh(): Promise<RunView> {
    return this.#fetch(0);
  }

  /** Returns once the run is neither waiting nor parked, or the time is up. */
  wait(timeoutMs = Infinity): Promise<RunView> {
    const goesOn = ({ status }: RunView) => status !== "waiting" && status !== "parked";
    return poll((waitS) => this.#fetch(waitS), goesOn, Date.now() + timeoutMs);
  }

  /** Sends the reports that an outage or a `batch` held back, and throws if it cannot. */
  flush(): Promise<void> {
    return this.#questions.outbox.flush();
  }

  /** Finishes the run, or with an error fails it, unless it is parked or waits for somebody. */
  async close(error?: unknown): Promise<void> {
    await this.flush();
    if (error instanceof GateUnavailableError) return;
    if ((await this.refresh()).status !== "running") return;
    try {
      if (error === undefined) await this.finish();
      else await this.fail(describe(error).slice(0, MAX_REASON_CHARACTERS));
    } catch (refused) {
      if (!(refused instanceof RequestError && refused.status === STOPPED_MEANWHILE)) throw refused;
    }
  }

  #waiting(options: WaitOptions): WaitOptions {
    const usual = this.#patience;
    const { waitMs = usual.waitMs, onWait = usual.onWait, signal = usual.signal } = options;
    return { waitMs, onWait, signal };
  }

  async #fetch(waitS: number): Promise<RunView> {
    await this.#questions.outbox.sendHeld();
    return (this.view = readRun(await this.#connection.get(route("runs", this.id), waitS)));
  }

  async #act(verb: string, body: Body, repeatable = false): Promise<RunView> {
    await this.flush();
    const answer = await this.#connection.post(route("runs", this.id, verb), body, repeatable);
    return (this.view = readRun(answer));
  }
}
