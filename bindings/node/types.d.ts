/// <reference lib="es2018.asyncgenerator" />

export const version: string;

/** What the library reports. */
export class CoppiceError extends Error {
  /** Such as "invalid_argument", "not_found", "busy" or "closed". */
  readonly code: string;
}

/** Given to a session, these hold for each reply that does not give its own. Null stands for an option's default. */
export interface ReplySettings {
  maxTokens?: number | null;
  temperature?: number | null;
  topK?: number | null;
  topP?: number | null;
  minP?: number | null;
  repetitionPenalty?: number | null;
  presencePenalty?: number | null;
  frequencyPenalty?: number | null;
  seed?: number | null;
  stop?: string | readonly string[] | null;
  ignoreEos?: boolean | null;
  thinking?: boolean | null;
  reasoningEffort?: "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" | null;
  /** The answer is JSON of this JSON Schema, */
  schema?: object | null;
  /** or follows this GBNF grammar. */
  grammar?: string | null;
  toolChoice?: "auto" | "none" | "required" | { name: string } | null;
  maxToolRounds?: number | null;
}

export interface ReplyOptions extends ReplySettings {
  /** Cancels the reply, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  onThought?: (piece: string) => void;
  /** PNG, JPEG or WebP files that go before the message: paths, `data:` addresses or their bytes. */
  images?: readonly (string | Uint8Array)[];
}

export interface ModelOptions {
  onProgress?: (progress: Progress) => void;
  /** Told where the model runs, and any warning. */
  onLog?: (line: string) => void;
  home?: string;
  device?: "auto" | "cpu" | "cuda" | "vulkan" | `${"cuda" | "vulkan"}:${number}`;
  threads?: number;
  context?: number;
  /** Bytes, or a size such as "2G". */
  memory?: number | string;
  gpuMemory?: number | string;
  kv?: "f16" | "q8";
}

export interface SessionOptions extends ReplySettings, ModelOptions {
  system?: string;
  messages?: readonly Message[];
  tools?: readonly Tool[];
  draft?: string;
  tower?: string;
  imageTokens?: number;
  treeSize?: number;
  prefixCache?: number | string;
  skipExperts?: number;
  parallel?: number;
}

export interface Tool {
  name: string;
  description?: string;
  /** The JSON Schema of its arguments. */
  parameters?: object;
  /** May be asynchronous. A result that is not a string is written as JSON. */
  run(args: any, context: { signal?: AbortSignal }): unknown;
}

/** As in Chat Completions. */
export interface Message {
  role: string;
  /** A list of parts if it has pictures. */
  content: any;
  [field: string]: unknown;
}

/** Of fetching a model. The total is 0 until it is known. */
export interface Progress {
  model: string;
  doneBytes: number;
  totalBytes: number;
}

/** All that the model wrote in a turn, and how fast. A cloud model gives no token ids. */
export interface Reply {
  text: string;
  thought: string;
  tokens: number[];
  finishReason: "stop" | "length" | "cancelled" | "content_filter";
  seed: number;
  promptTokens: number;
  cachedTokens: number;
  replyTokens: number;
  targetPasses: number;
  draftedTokens: number;
  acceptedTokens: number;
  prefillSeconds: number;
  decodeSeconds: number;
  tokensPerSecond: number;
}

/** An answer's pieces. It starts when the first is asked for, and leaving the loop early cancels it. */
export interface ReplyStream extends AsyncGenerator<string, void, undefined> {
  /** The whole reply, once every piece has been read. */
  reply?: Reply;
}

/**
 * A conversation with one model, which is fetched and loaded on first use. It takes one turn at a time. Open sessions
 * that load a model alike share one copy of it. If a tool or callback throws, the turn is cancelled and rejects with that.
 */
export class ChatSession {
  /** `model` is an installed name, a catalogue name, a hub repo, a folder, a GGUF file or "openai:NAME". */
  constructor(model: string, options?: SessionOptions);
  /**
   * Answers a message, calling tools as the model asks. A list of messages is added to the conversation, and if its last
   * is the assistant's, the reply continues that.
   */
  reply(message: string | readonly Message[], options?: ReplyOptions): Promise<Reply>;
  stream(message: string | readonly Message[], options?: ReplyOptions): ReplyStream;
  /** Fetches and loads the model now, which the first reply would otherwise do. */
  load(options?: { signal?: AbortSignal }): Promise<void>;
  /** Makes the reply that is running resolve with what it has. */
  cancel(): void;
  /** Starts a new conversation. The model stays loaded. */
  reset(): void;
  /** Cancels any reply, and lets go of the model. */
  close(): Promise<void>;
  /** A copy of the conversation. Another session goes on from it if given it as `messages`. */
  readonly messages: Message[];
}

export interface EmbedOptions {
  /** Cuts a text that is too long, which is otherwise an error. */
  truncate?: boolean;
  normalize?: boolean;
  dimensions?: number;
  /** Goes before each text, */
  prompt?: string;
  /** or the model's own of this name does. */
  promptName?: string;
  signal?: AbortSignal;
}

export interface RerankOptions {
  truncate?: boolean;
  instruction?: string;
  /** Gives logits, rather than scores from 0 to 1. */
  rawScores?: boolean;
  signal?: AbortSignal;
}

/** An embedder or a reranker, which is fetched and loaded on first use. Any number of calls may run at once. */
export class Embedder {
  constructor(model: string, options?: ModelOptions);
  /** A vector for each text. */
  embed(texts: readonly string[], options?: EmbedOptions): Promise<number[][]>;
  /** A score for each document, in their order. */
  rerank(query: string, documents: readonly string[], options?: RerankOptions): Promise<number[]>;
  /** Cancels its work, and lets go of the model. */
  close(): Promise<void>;
}

/** An installed model. */
export interface Model {
  name: string;
  /** The hub repo, folder or file that it came from. */
  source: string;
  quant: string;
  bytes: number;
}

export interface StoreOptions {
  /** The folder of installed models, in place of $COPPICE_HOME. */
  home?: string;
}

/** As `coppice pull` takes them. */
export interface PullOptions extends StoreOptions {
  quant?: "q4" | "q5" | "q6" | "q8" | "f16";
  name?: string;
  force?: boolean;
  /** Stops the pull, which then rejects with the signal's reason. The next one resumes it. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  onLog?: (line: string) => void;
}

/** Sorted by name. */
export function listModels(options?: StoreOptions): Model[];
/** Installs a catalogue name, a hub repo, a folder or a GGUF file, and resolves with the model's name. */
export function pullModel(source: string, options?: PullOptions): Promise<string>;
/** Removes a model or an unfinished pull. */
export function removeModel(name: string, options?: StoreOptions): void;
