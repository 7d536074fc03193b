/** The Gate around the Vercel AI SDK. */

import { type ToolSet, wrapLanguageModel } from "ai";

import { gateMiddleware, type MiddlewareOptions } from "./ai-middleware.js";
import { guardTools, type ToolOptions } from "./ai-tools.js";
import type { Run } from "./run.js";

export { gateMiddleware, type MiddlewareOptions } from "./ai-middleware.js";
export { guardTools, NotRunError, type ToolOptions } from "./ai-tools.js";

/** A model and tools that ask the Gate, to spread into `generateText`, `streamText` or an agent. */
export function guard<Tools extends ToolSet = {}>(
  run: Run,
  given: { model: Parameters<typeof wrapLanguageModel>[0]["model"]; tools?: Tools },
  options: MiddlewareOptions & ToolOptions = {},
): { model: ReturnType<typeof wrapLanguageModel>; tools: Tools } {
  return {
    model: wrapLanguageModel({ model: given.model, middleware: gateMiddleware(run, options) }),
    tools: guardTools(run, given.tools ?? ({} as Tools), options),
  };
}
