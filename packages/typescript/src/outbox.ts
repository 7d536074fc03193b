/**
 * Reports that the Gate has not yet taken.
 *
 * The tool has run, so a failed report must not look like a failed tool, which its caller would
 * try again. The report is kept, and the run asks nothing more until the Gate has it.
 */

import { type Connection, TOO_LARGE } from "./connection.js";
import { RequestError } from "./errors.js";
import { asText, type Body, describe } from "./values.js";

const MAX_REPORT_CHARACTERS = 5 * 2 ** 20; // under the Gate's default limit at 3 bytes each
const KEPT_CHARACTERS = [2 ** 20, 2 ** 14, 2 ** 8]; // each is tried in turn
const CLOSED_OR_NEVER_OPEN = [404, 409];
const UNAUTHORISED = [401, 403];

function cut(report: Body, kept: number): Body {
  const beginning = (value: unknown) => asText(value).slice(0, kept);
  if ("result" in report) return { ...report, result: beginning(report.result), truncated: true };
  if (!("error" in report)) return { ...report, output: beginning(report.output) };
  const error = report.error as Body;
  return { ...report, error: { ...error, message: beginning(error.message) } };
}

export class Outbox {
  readonly #kept = new Map<string, Body>();

  constructor(private readonly connection: Connection) {}

  /** Throws only where the report itself is at fault, such as a negative cost. */
  async send(target: string, report: Body): Promise<void> {
    try {
      await this.#post(target, report);
    } catch (error) {
      const status = error instanceof RequestError ? error.status : 0;
      if (status && ![...UNAUTHORISED, ...CLOSED_OR_NEVER_OPEN].includes(status)) throw error;
      console.warn(`FuseOne could not record ${target}: ${describe(error)}`);
      if (!CLOSED_OR_NEVER_OPEN.includes(status)) this.keep(target, report);
    }
  }

  keep(target: string, report: Body): void {
    this.#kept.set(target, report);
  }

  async flush(): Promise<void> {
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
