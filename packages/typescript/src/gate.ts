/** The client's entry point. */

import { Connection, type GateOptions, route } from "./connection.js";
import type { WaitOptions } from "./questions.js";
import { type Ceilings, readRun, Run } from "./run.js";
import { describe, exact } from "./values.js";

export type { GateOptions };

/** Besides how to wait for a person, the fields of `POST /v1/runs`. */
export interface RunOptions extends WaitOptions {
  /** Sealed, so it can never be erased. The same id and options give the same run again. */
  id?: string;
  input?: unknown;
  /** A stranger wrote the input. */
  external?: boolean;
  subjects?: string[];
  context?: Record<string, unknown>;
  ceilings?: Ceilings;
  items?: number;
  parent?: string;
  workspace?: string;
  grants?: Record<string, unknown>[];
}

export class Gate {
  readonly url: string;
  readonly #connection: Connection;

  constructor(options: GateOptions = {}) {
    this.#connection = new Connection(options);
    this.url = this.#connection.url;
  }

  /** Starts a run, which is yours to close. */
  async start(agent: string, options: RunOptions = {}): Promise<Run> {
    // With an id chosen here, a retry finds the same run instead of starting a second.
    const { waitMs, onWait, signal, id = crypto.randomUUID(), ...opening } = options;
    const answer = await this.#connection.post(route("runs"), exact({ ...opening, agent, id }));
    return new Run(this.#connection, readRun(answer), { waitMs, onWait, signal });
  }

  /** Goes on with a run that exists, such as for a chat's next message. */
  async attach(id: string, patience: WaitOptions = {}): Promise<Run> {
    const view = readRun(await this.#connection.get(route("runs", id)));
    return new Run(this.#connection, view, patience);
  }

  /** Starts a run, does the work, and closes the run. */
  async run<T>(agent: string, options: RunOptions, work: (run: Run) => Promise<T>): Promise<T> {
    const run = await this.start(agent, options);
    let result: T;
    try {
      result = await work(run);
    } catch (error) {
      await run.close(error ?? "error").catch((failure) => {
        console.warn(`FuseOne could not close run ${run.id}: ${describe(failure)}`);
      });
      throw error;
    }
    await run.close();
    return result;
  }
}
