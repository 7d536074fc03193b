// An agent on the Vercel AI SDK. It takes one line of JSON at a time, and Python runs its tools.
import { createInterface } from "node:readline";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, stepCountIs, streamText, tool } from "ai";

globalThis.AI_SDK_LOG_WARNINGS = false;
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const read = async () => JSON.parse((await lines.next()).value ?? "null");
const write = (message) => console.log(JSON.stringify(message));
const inputSchema = jsonSchema({ type: "object", properties: { what: { type: "string" } } });
const chats = new Map();

function modelOf({ api, url, key }) {
  const settings = { baseURL: `${url}/v1`, apiKey: key };
  if (api === "messages") return createAnthropic(settings)("claude-sonnet-4-5");
  return createOpenAI(settings)[api]("gpt-5");
}

async function say(request) {
  const messages = [...(chats.get(request.chat) ?? []), { role: "user", content: request.text }];
  const run = (name) => (input) => (write({ tool: name, input }), read());
  const tools = Object.fromEntries(
    request.tools.map((name) => [name, tool({ inputSchema, execute: run(name) })]),
  );
  let failure;
  // What was said before an error stays in the chat, as it does on a person's screen.
  const kept = [...messages];
  chats.set(request.chat, kept);
  const onStepFinish = (step) => kept.push(...step.response.messages);
  const options = { model: modelOf(request), messages, tools, stopWhen: stepCountIs(20), onStepFinish };
  const result = request.stream
    ? streamText({ ...options, onError: ({ error }) => (failure = error) })
    : await generateText(options);
  if (request.stream) await result.consumeStream();
  if (failure) throw failure;
  return { text: await result.text };
}

for (let request; (request = await read()); ) {
  write(await say(request).catch((error) => ({ error: error.message ?? JSON.stringify(error) })));
}
