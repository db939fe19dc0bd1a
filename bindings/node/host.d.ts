// For tsc alone: the addon, and the little of Node that the package and its example use.

declare module "*/coppice.node" {
  import type { Model, Reply } from "coppice";

  interface Event {
    kind: number;
    text: string;
    name: string;
    doneBytes: number;
    totalBytes: number;
    reply?: Reply;
    values: ArrayBuffer;
    columns: number;
  }

  export function version(): string;
  export function shutdown(): void;
  export function open(model: string, options: string): object;
  export function load(session: object): object;
  export function send(session: object, message: string, options: string): object;
  export function sendMessages(session: object, messages: string, options: string): object;
  export function embed(session: object, texts: string, options: string): object;
  export function rerank(session: object, query: string, documents: string, options: string): object;
  export function cancel(session: object): void;
  export function reset(session: object): void;
  export function messages(session: object): string;
  export function close(session: object): Promise<void>;
  export function listModels(options: string): Model[];
  export function pullModel(source: string, options: string): object;
  export function removeModel(name: string, options: string): void;
  export function next(stream: object): Event | undefined;
  export function watch(stream: object): number;
  export function answer(stream: object, result: string): void;
  export function cancelStream(stream: object): void;
}

declare module "node:net" {
  export class Socket {
    constructor(options: { fd: number; readable: boolean; writable: boolean });
    on(event: string, listener: () => void): this;
    ref(): this;
    unref(): this;
    destroy(): this;
  }
}

declare module "node:worker_threads" {
  export const isMainThread: boolean;
}

declare const Buffer: { from(bytes: Uint8Array): { toString(encoding: "base64"): string } };

declare const process: {
  argv: string[];
  stdout: { write(text: string): void };
  on(event: "exit", listener: () => void): void;
};
