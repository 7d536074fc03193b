/**
 * Reports that the Gate has not yet taken.
 *
 * The tool has run, so a failed report must not look like a failed tool, which its caller would
 * try again. The report is kept, and the run asks nothing more until the Gate has it.
 *
 * Inside `run.batch`, a report is also held for a moment, to be sent with the next question.
 */

import { checked, type Connection, route, TOO_LARGE } from "./connection.js";
import { RequestError } from "./errors.js";
import { asText, type Body, describe } from "./values.js";

const MAX_REPORT_CHARACTERS = 5 * 2 ** 20; // under the Gate's default limit at 3 bytes each
const KEPT_CHARACTERS = [2 ** 20, 2 ** 14, 2 ** 8]; // each is tried in turn
const CLOSED_OR_NEVER_OPEN = [404, 409];
const UNAUTHORISED = [401, 403];
const MAX_HELD = 128; // as many as the Gate takes in a batch
const MAX_HELD_MS = 100;

function cut(report: Body, kept: number): Body {
  const beginning = (value: unknown) => asText(value).slice(0, kept);
  if ("result" in report) return { ...report, result: beginning(report.result), truncated: true };
  if (!("error" in report)) return { ...report, output: beginning(report.output) };
  const error = report.error as Body;
  return { ...report, error: { ...error, message: beginning(error.message) } };
}

export class Outbox {
  readonly #kept = new Map<string, Body>();
  readonly #held = new Map<string, Body>();
  #holders = 0;
  #timer?: ReturnType<typeof setTimeout>;
  #fault?: unknown; // of a held report, for the run's next step
  #sending: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly connection: Connection,
    private readonly run: string,
  ) {}

  async holding<T>(work: () => T | PromiseLike<T>): Promise<T> {
    this.#holders++;
    try {
      return await work();
    } finally {
      this.#holders--;
      await this.#settle();
    }
  }

  /** Throws only where the report itself is at fault, such as a negative cost. */
  async send(target: string, report: Body, mayHold = false): Promise<void> {
    if (mayHold && this.#holders && this.#held.size < MAX_HELD && this.connection.takesBatches) {
      this.#held.set(target, report);
      return this.#setTimer();
    }
    await this.sendHeld();
    await this.#send(target, report);
  }

  /** Throws while the Gate cannot take the reports that an outage held back. */
  async prepare(): Promise<void> {
    if (this.#kept.size || this.#fault) await this.flush();
  }

  /** The Gate's answer, which it gives only once it has every report made so far. */
  async ask(kind: "calls" | "turns", question: Body): Promise<Body> {
    const answer = await this.#withHeld((held) => this.#askWith(held, kind, question));
    if (answer) return answer;
    await this.flush();
    return this.connection.post(route("runs", this.run, kind), question);
  }

  /** Gives nothing if anything was refused. Each part can then be sent alone, which says why. */
  async #askWith(held: [string, Body][], kind: "calls" | "turns", question: Body) {
    if (this.#kept.size || this.#fault) return;
    const batch: Body = kind === "calls" ? { calls: [question] } : { turn: question };
    for (const [target, report] of held) {
      const [itsKind, id] = target.split("/").slice(-3) as [string, string];
      ((batch[itsKind === "calls" ? "call_results" : "turn_results"] ??= {}) as Body)[id] = report;
    }
    if (JSON.stringify(batch).length > MAX_REPORT_CHARACTERS) return;
    try {
      const { answers } = await this.connection.post(route("runs", this.run, "batch"), batch);
      if (!Array.isArray(answers) || answers.length !== held.length + 1) return;
      if (answers.some((each) => each?.status !== 200)) return;
      for (const [target] of held) this.#held.delete(target);
      return checked<{ decision: Body }>(answers.at(-1), { decision: "object" }).decision;
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      if (error.code === "route_not_found") this.connection.takesBatches = false; // release 1.0.0
      return;
    }
  }

  async sendHeld(): Promise<void> {
    await this.#withHeld(async (held) => {
      let reachable = true;
      for (const [target, report] of held) {
        try {
          reachable &&= await this.#send(target, report);
        } catch (error) {
          this.#fault = error;
        }
        if (!reachable) this.keep(target, report);
        this.#held.delete(target);
      }
    });
  }

  /** One at a time, so that no question overtakes a report that is on its way. */
  #withHeld<T>(work: (held: [string, Body][]) => Promise<T>): Promise<T | undefined> {
    const done = this.#sending.then(async () => {
      clearTimeout(this.#timer);
      this.#timer = undefined;
      try {
        return this.#held.size ? await work([...this.#held]) : undefined;
      } finally {
        if (this.#held.size) this.#setTimer();
      }
    });
    this.#sending = done.catch(() => {});
    return done;
  }

  #setTimer(): void {
    this.#timer ??= setTimeout(() => this.sendHeld(), MAX_HELD_MS);
  }

  async #settle(): Promise<void> {
    await this.sendHeld();
    const fault = this.#fault;
    this.#fault = undefined;
    if (fault) throw fault;
  }

  /** False if the report had to be kept. */
  async #send(target: string, report: Body): Promise<boolean> {
    try {
      await this.#post(target, report);
    } catch (error) {
      const status = error instanceof RequestError ? error.status : 0;
      if (status && ![...UNAUTHORISED, ...CLOSED_OR_NEVER_OPEN].includes(status)) throw error;
      console.warn(`FuseOne could not record ${target}: ${describe(error)}`);
      if (CLOSED_OR_NEVER_OPEN.includes(status)) return true;
      this.keep(target, report);
      return false;
    }
    return true;
  }

  keep(target: string, report: Body): void {
    this.#kept.set(target, report);
  }

  async flush(): Promise<void> {
    await this.#settle();
    for (const [target, report] of [...this.#kept]) {
      try {
        await this.#post(target, report);
      } catch (error) {
        if (!(error instanceof RequestError) || UNAUTHORISED.includes(error.status)) throw error;
        if (!CLOSED_OR_NEVER_OPEN.includes(error.status)) {
          console.warn(`FuseOne could not record ${target}: ${error.message}`);
        }
      }
      this.#kept.delete(target);
    }
  }

  async #post(target: string, report: Body): Promise<unknown> {
    for (const kept of KEPT_CHARACTERS) {
      try {
        if (JSON.stringify(report).length <= MAX_REPORT_CHARACTERS) {
          return await this.connection.post(target, report);
        }
      } catch (error) {
        if (!(error instanceof RequestError)) throw error;
        if (error.status !== TOO_LARGE && error.code !== "too_deep") throw error;
      }
      report = cut(report, kept);
    }
    return this.connection.post(target, report);
  }
}
