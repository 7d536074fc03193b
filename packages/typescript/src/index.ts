export type { Decision, RunView, Verdict } from "./answers.js";
export {
  AbortedError,
  AlreadyDoneError,
  ApprovalPendingError,
  BlockedError,
  FuseOneError,
  GateUnavailableError,
  OutcomeUnknownError,
  ParkedError,
  RefusedError,
  RequestError,
  RunEndedError,
} from "./errors.js";
export { Gate, type GateOptions, type RunOptions } from "./gate.js";
export type { Action, Call, Money, ResultOptions, Turn, UsageOptions } from "./permits.js";
export type { Ask, WaitOptions } from "./questions.js";
export type { CallOptions, Ceilings, Run, TurnOptions } from "./run.js";
