// Runs one agent for each line of JSON on standard input, and prints what became of it.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool, wrapLanguageModel } from "ai";
import { Gate, type Run, type RunOptions } from "fuseone";
import { gateMiddleware, guard } from "fuseone/ai";
import { z } from "zod";

declare const process: { stdin: AsyncIterable<Uint8Array> };

interface Job {
  gate: string;
  provider: string;
  api: "chat" | "responses" | "messages";
  streams: boolean;
  agent: string;
  run: RunOptions;
  search?: boolean;
  unguarded?: boolean;
  batched?: boolean;
}

async function converse(job: Job, run: Run, ran: string[]): Promise<string> {
  const settings = { baseURL: `${job.provider}/v1`, apiKey: "test" };
  const [openai, anthropic] = [createOpenAI(settings), createAnthropic(settings)];
  const model = job.api === "messages" ? anthropic("stand-in") : openai[job.api]("stand-in");
  const inputSchema = z.object({ amount: z.number() });
  const plain = (name: string) =>
    tool({
      inputSchema,
      execute: async ({ amount }) => {
        ran.push(`${name} ${amount}`);
        if (amount < 0) throw new RangeError("Too little.");
        return `${name} ran`;
      },
    });
  const task = tool({
    inputSchema,
    async *execute() {
      yield "working";
      yield "task ran";
    },
  });
  const slow = tool({
    inputSchema,
    execute: (_, { abortSignal }) =>
      new Promise<string>((_, reject) => abortSignal?.addEventListener("abort", reject)),
  });
  const search =
    job.api === "messages" ? anthropic.tools.webSearch_20250305() : openai.tools.webSearch();
  const own = { lookup: plain("lookup"), send: plain("send"), pay: plain("pay"), task, slow };
  const tools = job.search ? ({ ...own, web_search: search } as typeof own) : own;
  const guarded = job.unguarded
    ? { model: wrapLanguageModel({ model, middleware: gateMiddleware(run) }), tools }
    : guard(run, { model, tools }, { provider: "acme", allowUnseen: job.search });
  const options = { ...guarded, prompt: "Go", stopWhen: stepCountIs(10), maxRetries: 0 };
  if (!job.streams) return (await generateText(options)).text;

  let text = "";
  for await (const part of streamText({ ...options, onError() {} }).fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta") text += part.text;
  }
  return text;
}

Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false });
for await (const line of process.stdin) {
  const job: Job = JSON.parse(new TextDecoder().decode(line));
  const ran: string[] = [];
  const outcome = await new Gate({ url: job.gate, timeoutMs: 5000 })
    .run(job.agent, { ...job.run, onWait() {} }, (run) =>
      job.batched ? run.batch(() => converse(job, run, ran)) : converse(job, run, ran),
    )
    .then(
      (text) => ({ text }),
      (error) => ({ error: error.name, message: error.message }),
    );
  console.log(JSON.stringify({ ran, ...outcome }));
}
