/** The Gate's answers, under the names that the HTTP API gives their fields. */

export type Verdict = "allow" | "ask" | "block" | "skip" | "park";

export interface Decision {
  id: string;
  verdict: Verdict;
  rule: string;
  code: string;
  step: number;
  because: number[];
  reason: string;
  approval?: string;
  /** What a person wrote for the model, with which `reason` also ends. */
  tell?: string;
  /** The service ran the tool itself. */
  answered?: boolean;
  /** The result of the equal call that was already done. */
  result?: unknown;
  hold?: string;
  deadline_s?: number;
  max_output_tokens?: number;
  [more: string]: unknown;
}

export interface RunView {
  id: string;
  agent: string;
  status: "running" | "waiting" | "parked" | "finished" | "failed" | "cancelled";
  stop: { code: string; reason: string; next: string } | null;
  tainted: boolean;
  /** Money is a decimal string. `estimated` is the part of `cost` that is an estimate. */
  spend: {
    cost: string;
    held: string;
    tokens: number;
    turns: number;
    calls: number;
    estimated?: string;
  };
  warnings: string[];
  /** Those that are pending. */
  approvals: string[];
  instruction?: string;
  [more: string]: unknown;
}
