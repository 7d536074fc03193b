/** HTTP to one Gate: a deadline on every request, retries where they are safe, and no guessing. */

import { FuseOneError, GateUnavailableError, RequestError } from "./errors.js";
import { type Body, describe } from "./values.js";

const DEFAULT_URL = "http://127.0.0.1:8400";
const PAUSES_MS = [0, 100, 300, 800];
const RETRIED = [429, 502, 503, 504];
export const TOO_LARGE = 413;

export interface GateOptions {
  /** By default FUSEONE_URL, or else http://127.0.0.1:8400. */
  url?: string;
  /** By default FUSEONE_TOKEN. */
  token?: string;
  /** Bounds one request, its retries included. By default 10,000. */
  timeoutMs?: number;
}

class Transient extends Error {
  constructor(
    cause: string,
    readonly mayHaveArrived: boolean,
    readonly retryAfterMs = 0,
  ) {
    super(cause);
  }
}

export function route(...parts: string[]): string {
  if (parts.some((part) => /^\.*$/.test(part))) throw new FuseOneError("an id cannot be empty");
  return `/v1/${parts.map((part) => encodeURIComponent(part).replaceAll("%3A", ":")).join("/")}`;
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** An answer that lacks what it must have is taken for an outage, so it can release nothing. */
export function checked<T>(body: Body, fields: Record<string, string>): T {
  for (const [name, kind] of Object.entries(fields)) {
    if (typeof body[name] !== kind || body[name] === null) {
      throw new GateUnavailableError(`the Gate's answer has no valid '${name}'`);
    }
  }
  return body as T;
}

function setting(name: string): string | undefined {
  return (globalThis as { process?: { env: Record<string, string> } }).process?.env[name];
}

function parsed(text: string): Body | undefined {
  try {
    const body: unknown = JSON.parse(text);
    return body && typeof body === "object" && !Array.isArray(body) ? (body as Body) : undefined;
  } catch {
    return undefined;
  }
}

export class Connection {
  readonly url: string;
  /** @internal Until the Gate says that it has no such route. */
  takesBatches = true;
  readonly #token: string;
  readonly #timeoutMs: number;

  constructor({ url, token, timeoutMs = 10_000 }: GateOptions) {
    this.url = (url || setting("FUSEONE_URL") || DEFAULT_URL).trim().replace(/\/+$/, "");
    this.#token = (token ?? setting("FUSEONE_TOKEN") ?? "").trim();
    this.#timeoutMs = timeoutMs;
    if (!/^https?:\/\/[!-~]+$/i.test(this.url) || this.url.includes("@")) {
      throw new FuseOneError(`FUSEONE_URL must look like ${DEFAULT_URL}, with no user or password`);
    }
    if (!this.#token) {
      throw new FuseOneError("no token: set FUSEONE_TOKEN to what `fuseone token create` printed");
    }
    if (!/^[!-~]+$/.test(this.#token)) {
      throw new FuseOneError("the token holds a space or a character that no token has");
    }
  }

  get(target: string, waitS = 0): Promise<Body> {
    const query = waitS ? `?wait=${waitS}` : "";
    return this.#retry(target + query, undefined, this.#timeoutMs + waitS * 1000, true);
  }

  /** A request that is not `repeatable` is sent again only if it cannot have arrived. */
  post(target: string, body: Body, repeatable = true): Promise<Body> {
    return this.#retry(target, JSON.stringify(body), this.#timeoutMs, repeatable);
  }

  async #retry(target: string, body: string | undefined, timeoutMs: number, repeatable: boolean) {
    const deadline = Date.now() + timeoutMs;
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.#exchange(target, body, Math.max(Math.ceil(deadline - Date.now()), 1));
      } catch (failure) {
        if (!(failure instanceof Transient)) throw failure;
        const pause = Math.max(PAUSES_MS[attempt] ?? timeoutMs, failure.retryAfterMs);
        if (Date.now() + pause >= deadline || (failure.mayHaveArrived && !repeatable)) {
          throw new GateUnavailableError(`the Gate at ${this.url} ${failure.message}`);
        }
        await sleep(pause);
      }
    }
  }

  async #exchange(target: string, body: string | undefined, timeoutMs: number): Promise<Body> {
    const signal = AbortSignal.timeout(timeoutMs);
    let response: Response, text: string;
    try {
      response = await fetch(this.url + target, {
        method: body === undefined ? "GET" : "POST",
        headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
        body,
        redirect: "manual",
        cache: "no-store", // some frameworks put a cache behind `fetch`
        signal,
      });
      text = await response.text();
    } catch (error) {
      if (signal.aborted) throw new Transient("did not answer in time", true);
      const cause = (error as { cause?: { code?: string } }).cause;
      const refused = cause?.code === "ECONNREFUSED";
      throw new Transient(`gave no answer (${describe(cause ?? error)})`, !refused);
    }
    return this.#understand(response, parsed(text));
  }

  #understand({ status, headers }: Response, body: Body | undefined): Body {
    if ((status === 200 || status === 201) && body) return body;
    const { code, detail } = body ?? {};
    const cause = `answered HTTP ${status}${typeof detail === "string" ? `: ${detail}` : ""}`;
    if (RETRIED.includes(status)) {
      throw new Transient(cause, status !== 429, Number(headers.get("retry-after")) * 1000 || 0);
    }
    if (status >= 400 && status < 500 && typeof code === "string") {
      throw new RequestError(status, code, String(detail ?? code));
    }
    // A load balancer's own limit, whose page is not a problem document.
    if (status === TOO_LARGE) throw new RequestError(status, "too_large", "It is too large.");
    const what = body ? "" : " with something other than JSON";
    throw new GateUnavailableError(`the Gate at ${this.url} ${cause}${what}`);
  }
}
