/** Whichever is thrown, what was asked about did not run, except after an `AbortedError`. */

import type { Decision } from "./answers.js";

const SHOWN_RESULT_CHARACTERS = 20_000;
const ENDED = ["run_finished", "run_cancelled", "run_failed"];

export class FuseOneError extends Error {
  override name = "FuseOneError";

  /** What to give a model in place of the tool's result. */
  get forModel(): string {
    return `FuseOne did not run this call: ${this.message}`;
  }
}

/** The Gate could not be reached, was too slow, or answered something that is no answer. */
export class GateUnavailableError extends FuseOneError {
  override name = "GateUnavailableError";
}

/** The Gate refused the request itself: a bad token, an unknown run, a malformed field. */
export class RequestError extends FuseOneError {
  override name = "RequestError";

  constructor(
    readonly status: number,
    readonly code: string,
    readonly detail: string,
  ) {
    super(`${detail} (${code}, HTTP ${status})`);
  }
}

/** A heartbeat told running work to stop. It may have had part of its effect. */
export class AbortedError extends FuseOneError {
  override name = "AbortedError";

  constructor(readonly code: string) {
    super(`the Gate told the work to stop (${code})`);
  }

  override get forModel(): string {
    return `FuseOne stopped this call while it ran (${this.code}). It may have had an effect.`;
  }
}

/** The Gate answered, and not with `allow`. `link` is the page where a person can act. */
export class RefusedError extends FuseOneError {
  override name = "RefusedError";
  protected advice = "";

  constructor(
    readonly decision: Decision,
    readonly link: string,
  ) {
    super(`${decision.reason} (${decision.verdict}, rule ${decision.rule}; see ${link})`);
  }

  override get forModel(): string {
    return `${super.forModel} ${this.advice}`;
  }
}

export class BlockedError extends RefusedError {
  override name = "BlockedError";
  protected override advice =
    "Mend the call if it was a mistake. Do not work around the policy: tell the user.";
}

export class RunEndedError extends BlockedError {
  override name = "RunEndedError";
  protected override advice = "The run has ended, so no tool will run. Stop and tell the user.";
}

export class ApprovalPendingError extends RefusedError {
  override name = "ApprovalPendingError";
  protected override advice =
    "Give the user that link. Once a person has approved, make exactly this call again.";
}

export class ParkedError extends RefusedError {
  override name = "ParkedError";
  protected override advice =
    "No tool will run until a person resumes the run. Stop and give the user that link.";
}

export class OutcomeUnknownError extends RefusedError {
  override name = "OutcomeUnknownError";
  protected override advice =
    "An equal call may already have had its effect. Check, and do not repeat it.";
}

/** There is nothing to run: an equal call was done, or the service ran this one itself. */
export class AlreadyDoneError extends RefusedError {
  override name = "AlreadyDoneError";

  override get forModel(): string {
    if (!("result" in this.decision)) return `${super.forModel}Its result is no longer kept.`;
    const { result, answered } = this.decision;
    const shown = typeof result === "string" ? result : JSON.stringify(result);
    if (answered) return shown;
    return `${super.forModel}Its result was: ${shown.slice(0, SHOWN_RESULT_CHARACTERS)}`;
  }
}

/** The error that stands for a decision which releases nothing. */
export function refusal(decision: Decision, url: string, run: string): RefusedError {
  const { verdict, code } = decision;
  if (verdict === "ask") {
    return new ApprovalPendingError(decision, `${url}/approvals/${decision.approval}`);
  }
  const link = `${url}/runs/${run}`;
  if (decision.answered || (verdict === "skip" && code === "already_done")) {
    return new AlreadyDoneError(decision, link);
  }
  if (verdict === "skip") return new OutcomeUnknownError(decision, link);
  if (verdict === "park") return new ParkedError(decision, link);
  return new (ENDED.includes(code) ? RunEndedError : BlockedError)(decision, link);
}
