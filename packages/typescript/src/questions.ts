/** Putting a question to the Gate until it is released, refused, or has waited long enough. */

import type { Decision } from "./answers.js";
import { checked, type Connection, route, sleep } from "./connection.js";
import { ApprovalPendingError, GateUnavailableError, refusal } from "./errors.js";
import { Outbox } from "./outbox.js";
import { type Release, UNUSED } from "./permits.js";
import type { Body } from "./values.js";

const MAX_WAIT_S = 20; // a long poll stays under the idle limits of common load balancers
const OUTAGE_MS = 60_000; // a long wait outlives a restart of the Gate, but not its loss
const VERDICTS = ["allow", "ask", "block", "skip", "park"];

/** A call that needs approval. It has no `tool` where a model turn does. */
export interface Ask {
  run: string;
  tool?: string;
  arguments?: Body;
  decision: Decision;
  link: string;
}

export interface WaitOptions {
  /** How long to wait for a person. By default, until the approval is answered or expires. */
  waitMs?: number;
  /** Told of each wait. By default, the link is logged. */
  onWait?: (ask: Ask) => unknown;
  /** Ends a wait, and gives back a release that comes too late. */
  signal?: AbortSignal;
}

function readDecision(body: Body, asked: string): Decision {
  const fields = { verdict: "string", rule: "string", code: "string", reason: "string" };
  const approval: Record<string, string> = body.verdict === "ask" ? { approval: "string" } : {};
  const decision = checked<Decision>(body, { ...fields, step: "number", ...approval });
  if (!VERDICTS.includes(decision.verdict)) {
    throw new GateUnavailableError("the Gate's answer has a verdict that this client lacks");
  }
  if (decision.id !== asked) {
    throw new GateUnavailableError("the Gate's answer is to another question");
  }
  return decision;
}

async function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  let abort = () => {};
  const aborted = new Promise<never>((_, reject) => (abort = () => reject(signal?.reason)));
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  try {
    return await Promise.race([aborted, work]);
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

/** Long-polls until what is fetched is `done` or the time is up, and returns the last of it. */
export async function poll<T>(
  fetchOnce: (waitS: number) => Promise<T>,
  done: (latest: T) => boolean,
  until: number,
  signal?: AbortSignal,
): Promise<T> {
  for (let heard = Date.now(); ; ) {
    const began = Date.now();
    const waitS = Math.ceil(Math.min(Math.max(until - began, 0) / 1000, MAX_WAIT_S));
    try {
      const latest = await unlessAborted(fetchOnce(waitS), signal);
      heard = Date.now();
      if (done(latest) || heard >= until) return latest;
    } catch (error) {
      const lost = Date.now() >= Math.min(until, heard + OUTAGE_MS);
      if (lost || !(error instanceof GateUnavailableError)) throw error;
    }
    await sleep(Math.max(began + 200 - Date.now(), 0));
  }
}

/** The questions of one run. */
export class Questions {
  readonly outbox: Outbox;
  readonly told: string[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly run: string,
  ) {
    this.outbox = new Outbox(connection, run);
  }

  /** @internal */
  async release(kind: keyof typeof UNUSED, question: Body, patience: WaitOptions): Promise<Release> {
    const { connection, outbox } = this;
    const { waitMs = Infinity, signal } = patience;
    const until = Date.now() + waitMs;
    for (;;) {
      signal?.throwIfAborted();
      const { decision, target } = await this.#ask(kind, question);
      // A refused call's reason takes the place of its result, so the model reads it there.
      if (decision.tell && (kind === "turns" || ["allow", "ask"].includes(decision.verdict))) {
        const about = decision.code === "approved" ? `On approving ${question.tool}: ` : "";
        this.told.push(about + decision.tell);
      }
      if (decision.verdict === "allow" && !decision.answered) {
        if (!signal?.aborted) return { decision, target, connection, outbox };
        await outbox.send(`${target}/result`, UNUSED[kind]);
        throw signal.reason;
      }
      const refused = refusal(decision, connection.url, this.run);
      if (!(refused instanceof ApprovalPendingError) || Date.now() >= until) throw refused;
      const { tool, arguments: given } = question as Pick<Ask, "tool" | "arguments">;
      const ask = { run: this.run, tool, arguments: given, decision, link: refused.link };
      if (!(await this.#wait(ask, until, patience))) throw refused;
    }
  }

  async #ask(kind: keyof typeof UNUSED, question: Body) {
    await this.outbox.prepare();
    const id = crypto.randomUUID();
    const target = route("runs", this.run, kind, id);
    try {
      const answer = await this.outbox.ask(kind, { ...question, id });
      return { decision: readDecision(answer, id), target };
    } catch (error) {
      // The lost answer may have been `allow`, and nothing will use it.
      if (error instanceof GateUnavailableError) this.outbox.keep(`${target}/result`, UNUSED[kind]);
      throw error;
    }
  }

  /** Whether the approval stopped being pending in time. */
  async #wait(ask: Ask, until: number, { onWait, signal }: WaitOptions): Promise<boolean> {
    if (onWait) await onWait(ask);
    else console.warn(`FuseOne waits for a person to answer ${ask.link}`);
    const target = route("approvals", String(ask.decision.approval));
    const answered = async (waitS: number) => {
      const approval = await this.connection.get(target, waitS);
      return checked<Body>(approval, { status: "string" }).status !== "pending";
    };
    return poll(answered, Boolean, until, signal);
  }
}
