/** Middleware for the AI SDK that asks the Gate before each model request, and reports its cost. */

import type { LanguageModelMiddleware } from "ai";

import { isGuarded } from "./ai-tools.js";
import { FuseOneError } from "./errors.js";
import type { Turn, UsageOptions } from "./permits.js";
import type { Run } from "./run.js";
import { asText, identifier } from "./values.js";

type Wrapped = Parameters<NonNullable<LanguageModelMiddleware["wrapGenerate"]>>[0];
type Params = Wrapped["params"];
type Answer = Pick<
  Awaited<ReturnType<Wrapped["doGenerate"]>>,
  "content" | "usage" | "finishReason" | "response"
>;
type Stream = Awaited<ReturnType<Wrapped["doStream"]>>["stream"];

const CHARACTERS_PER_TOKEN = 3; // fewer than most text has, so that a hold errs on the high side
const MAX_PROVIDER_TOOLS = 32;
const MAX_TOLD = 10;
const READS_NOTHING = /^(image_generation|tool_search|advisor)/; // every other may read outside
const NEVER_SENT = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|CONNECT_TIMEOUT|LoadAPIKey|InvalidPrompt/;
const PROVIDER_CODES: Record<number, string> = {
  401: "rejected_key",
  403: "rejected_key",
  404: "unknown_model",
  408: "timeout",
  429: "rate_limited",
  503: "overloaded",
  504: "timeout",
  529: "overloaded",
};

export interface MiddlewareOptions {
  /** The provider's name in the pack's `rates`, where the SDK's differs. */
  provider?: string;
  /** Whom the spend is attributed to. */
  participant?: string;
  /** Set it if you fall back to another model. Otherwise a final failure parks the run. */
  retrying?: boolean;
  /** Accepts tools that `guardTools` has not wrapped, such as those that a browser runs. */
  allowUnseen?: boolean;
}

/** Put it last in `middleware: [...]`, so that it sees what the others have changed. */
export function gateMiddleware(run: Run, options: MiddlewareOptions = {}): LanguageModelMiddleware {
  return {
    specificationVersion: "v4",
    async wrapGenerate(wrapped) {
      const turn = await ModelTurn.ask(run, wrapped, options);
      const answer = await turn.send((params) => wrapped.model.doGenerate(params));
      await turn.report(answer);
      return answer;
    },
    async wrapStream(wrapped) {
      const turn = await ModelTurn.ask(run, wrapped, options);
      const answer = await turn.send((params) => wrapped.model.doStream(params));
      return { ...answer, stream: watched(answer.stream, turn) };
    },
  };
}

function tokensIn(value: unknown): number {
  // The bytes of a file say little about its tokens.
  const text = JSON.stringify(value, (key, part) => (key === "data" ? undefined : part));
  return Math.ceil(text.length / CHARACTERS_PER_TOKEN);
}

/** People's words join the model's instructions, since the SDK keeps no change to a request. */
function withWords(prompt: Params["prompt"], told: string[]): Params["prompt"] {
  if (!told.length) return prompt;
  const at = Math.max(prompt.findIndex(({ role }) => role !== "system"), 0);
  const words = { role: "system" as const, content: told.join("\n") };
  return [...prompt.slice(0, at), words, ...prompt.slice(at)];
}

class ModelTurn {
  private constructor(
    private readonly run: Run,
    private readonly turn: Turn,
    private readonly wrapped: Wrapped,
    private readonly options: MiddlewareOptions,
  ) {}

  static async ask(run: Run, wrapped: Wrapped, options: MiddlewareOptions): Promise<ModelTurn> {
    const { params, model } = wrapped;
    const tools = params.tools?.filter((tool) => !isGuarded(run, tool.name)) ?? [];
    if (tools.length && !options.allowUnseen) {
      throw new FuseOneError(
        `the Gate cannot see ${tools.map((tool) => tool.name).join(", ")}. Pass tools through ` +
          "guardTools, and accept those that do not run here with allowUnseen: true",
      );
    }
    // With no bound on the output, the agent's `allowance` is the better guess.
    const estimate = params.maxOutputTokens
      ? { inputTokens: tokensIn(params.prompt), outputTokens: params.maxOutputTokens }
      : undefined;
    const provider = options.provider ?? model.provider.split(".")[0]?.replace(/[^\w:-]/g, "-");
    const turn = await run.turn(provider || "unknown", identifier(model.modelId) ?? "unknown", {
      estimate,
      participant: options.participant,
      signal: params.abortSignal,
    });
    return new ModelTurn(run, turn, wrapped, options);
  }

  async send<T>(request: (params: Params) => PromiseLike<T>): Promise<T> {
    const { params } = this.wrapped;
    const { decision, signal } = this.turn;
    const cap = decision.max_output_tokens ?? Infinity;
    const most = Math.min(params.maxOutputTokens ?? Infinity, cap);
    try {
      return await request({
        ...params,
        prompt: withWords(params.prompt, this.run.told.slice(-MAX_TOLD)),
        maxOutputTokens: most === Infinity ? undefined : most,
        abortSignal: params.abortSignal ? AbortSignal.any([params.abortSignal, signal]) : signal,
      });
    } catch (error) {
      await this.fail(error, false);
      throw error;
    }
  }

  /** Unless the provider refused the request or never got it, it may have billed it. */
  fail(error: unknown, wasAnswering: boolean, answer?: Answer): Promise<void> {
    const { statusCode = 0, isRetryable, name, cause } = Object(error);
    const refused = statusCode >= 300 || NEVER_SENT.test(`${name} ${Object(cause).code}`);
    const { abortSignal } = this.wrapped.params;
    const timedOut = name === "TimeoutError" || Object(abortSignal?.reason).name === "TimeoutError";
    const cancelled = !timedOut && (name === "AbortError" || abortSignal?.aborted);
    const stopped = cancelled || this.turn.signal.aborted;
    const code = timedOut ? "timeout" : stopped ? "cancelled" : PROVIDER_CODES[statusCode];
    return this.turn.fail(code ?? "error", error, {
      ...(answer && this.#metering(answer)),
      estimated: wasAnswering || !refused,
      retrying: Boolean(this.options.retrying || isRetryable || stopped),
    });
  }

  async report(answer: Answer): Promise<void> {
    const { content, finishReason } = answer;
    const calls = content.some((part) => part.type === "tool-call" && !part.providerExecuted);
    await this.turn.report(calls ? "call" : "reply", {
      ...this.#metering(answer),
      output: content,
      partial: finishReason.unified === "length",
    });
    await this.taint(answer);
  }

  /** Before any of the turn's calls is asked about, since what was read has shaped them. */
  async taint(answer: Answer): Promise<void> {
    const reading = Object.keys(this.#providerTools(answer)).filter((t) => !READS_NOTHING.test(t));
    if (reading.length) await this.run.message({ provider_tools: reading }, { external: true });
  }

  #providerTools({ content }: Answer): Record<string, number> {
    const uses = new Map<string, number>();
    for (const part of content) {
      if (part.type !== "tool-call" || !part.providerExecuted) continue;
      // The application names the tool. Its id, such as `openai.web_search`, is the provider's.
      const tool = this.wrapped.params.tools?.find(({ name }) => name === part.toolName);
      const id = tool?.type === "provider" ? tool.id.replace(/^\w+\.|_\d{8}$/g, "") : part.toolName;
      const name = identifier(id) ?? "other";
      uses.set(name, (uses.get(name) ?? 0) + 1);
    }
    // Some providers show a search only by what it found.
    const found = content.some((part) => part.type === "source" && part.sourceType === "url");
    if (found && !uses.size) uses.set("web_search", 1);
    return Object.fromEntries([...uses].slice(0, MAX_PROVIDER_TOOLS));
  }

  #metering(answer: Answer): UsageOptions {
    const providerTools = this.#providerTools(answer);
    const about = { servedModel: answer.response?.modelId, providerTools };
    const { inputTokens: input, outputTokens: output, raw = {} } = answer.usage;
    if (!input.total && !output.total) {
      const prompt = tokensIn(this.wrapped.params.prompt);
      const guess = { input_tokens: prompt, output_tokens: tokensIn(answer.content) };
      return { ...about, usage: guess, estimated: true };
    }
    const usageFormat = formatOf(raw, this.wrapped.model.provider);
    if (usageFormat) return { ...about, usage: raw, usageFormat };
    const [read, written] = [input.cacheRead ?? 0, input.cacheWrite ?? 0];
    const usage = {
      input_tokens: input.noCache ?? (input.total ?? 0) - read - written,
      cache_read_tokens: read,
      cache_write_tokens: written,
      output_tokens: output.total ?? 0,
    };
    return { ...about, usage, estimated: !input.total || output.total === undefined };
  }
}

/** The provider's own usage object says more than the SDK's summary of it. */
function formatOf(raw: object, provider: string): UsageOptions["usageFormat"] {
  if ("prompt_tokens" in raw) return "openai-chat";
  if ("promptTokenCount" in raw) return "gemini";
  if ("inputTokens" in raw && provider.includes("bedrock")) return "bedrock";
  if (!("input_tokens" in raw)) return undefined;
  if (provider.includes("anthropic")) return "anthropic";
  return provider.endsWith(".responses") ? "openai-responses" : undefined;
}

/** Passes each part on as it comes. The last, which lets tools run, waits for the report. */
function watched(stream: Stream, turn: ModelTurn): Stream {
  const reader = stream.getReader();
  const unknown = { total: undefined, text: undefined, reasoning: undefined };
  const answer: Answer = {
    content: [],
    finishReason: { unified: "other", raw: undefined },
    usage: {
      inputTokens: { ...unknown, noCache: undefined, cacheRead: undefined, cacheWrite: undefined },
      outputTokens: unknown,
    },
  };
  let failure: unknown, ended: Promise<void> | undefined;
  const breakOff = (error: unknown) =>
    (ended ??= turn.fail(error, true, answer).then(() => turn.taint(answer)));

  return new ReadableStream({
    async pull(controller) {
      const { done, value: part } = await reader.read().catch(async (error) => {
        await breakOff(error);
        throw error;
      });
      if (done) {
        await breakOff(failure ?? "The stream ended before its answer.");
        return controller.close();
      }
      const latest = answer.content.at(-1);
      if (part.type === "text-delta" && latest?.type === "text") latest.text += part.delta;
      else if (part.type === "text-delta") answer.content.push({ type: "text", text: part.delta });
      else if (part.type === "tool-call" || part.type === "source") answer.content.push(part);
      else if (part.type === "response-metadata") answer.response = part;
      else if (part.type === "error") failure = part.error;
      else if (part.type === "finish") {
        Object.assign(answer, { usage: part.usage, finishReason: part.finishReason });
        if (part.finishReason.unified === "error") failure ??= "The answer ended in an error.";
        await (failure === undefined ? (ended ??= turn.report(answer)) : breakOff(failure));
      }
      controller.enqueue(part);
    },
    async cancel(reason) {
      const left = new DOMException(asText(reason ?? "Its reader left."), "AbortError");
      await Promise.all([breakOff(left), reader.cancel(reason)]);
    },
  });
}
