// This file has never been compiled. docs/sdks.md lists the options.

import CCoppice
import Foundation

public struct CoppiceError: Error, CustomStringConvertible {
  /// Such as "invalid_argument", "not_found", "busy" or "closed".
  public let code: String
  public let description: String
}

public struct Tool {
  public let name: String
  public let description: String
  /// The JSON Schema of its arguments.
  public let parameters: [String: Any]
  /// Takes the arguments as a JSON object. If it throws, so does the reply.
  public let run: @Sendable (Data) async throws -> String

  public init(
    name: String, description: String, parameters: [String: Any],
    run: @escaping @Sendable (Data) async throws -> String
  ) {
    self.name = name
    self.description = description
    self.parameters = parameters
    self.run = run
  }
}

/// Of fetching a model. The total is 0 until it is known.
public struct FetchProgress: Sendable {
  public let model: String
  public let doneBytes: UInt64
  public let totalBytes: UInt64
}

/// All that the model wrote in a turn, and how fast. A cloud model gives no token ids.
public struct Reply: Sendable {
  public enum FinishReason: UInt32, Sendable { case stop, length, cancelled, contentFilter }

  public let text: String
  public let thought: String
  public let tokens: [Int32]
  public let finishReason: FinishReason
  public let seed: UInt64
  public let promptTokens: Int64
  public let cachedTokens: Int64
  public let replyTokens: Int64
  public let prefillSeconds: Double
  public let decodeSeconds: Double
  public let tokensPerSecond: Double
}

public enum ReplyEvent: Sendable {
  case text(String)
  case thought(String)
  case end(Reply)
}

/// A conversation with one model, which is fetched and loaded on first use. It takes one turn at a time.
public final class ChatSession: @unchecked Sendable {
  private let session: OpaquePointer?
  private let tools: [Tool]
  private let onProgress: (@Sendable (FetchProgress) -> Void)?

  public init(
    _ model: String, options: [String: Any] = [:], tools: [Tool] = [],
    onProgress: (@Sendable (FetchProgress) -> Void)? = nil
  ) throws {
    var all = options
    all["tools"] = tools.map { ["name": $0.name, "description": $0.description, "parameters": $0.parameters] as [String: Any] }
    var opened: OpaquePointer?
    try check(withTexts(model, json(all)) { coppice_session_open($0, $1, &opened) })
    self.session = opened
    self.tools = tools
    self.onProgress = onProgress
  }

  deinit { coppice_session_free(session) }

  /// Starts to answer a message. Dropping the stream, or cancelling the task that reads it, cancels the reply.
  public func stream(_ message: String, options: [String: Any] = [:]) throws -> AsyncThrowingStream<ReplyEvent, Error> {
    var started: OpaquePointer?
    try check(withTexts(message, json(options)) { coppice_session_send(session, $0, $1, &started) })
    return events(of: StreamHandle(started))
  }

  public func reply(_ message: String, options: [String: Any] = [:]) async throws -> Reply {
    for try await case .end(let reply) in try stream(message, options: options) { return reply }
    throw CancellationError()
  }

  /// Fetches and loads the model now, which the first reply would otherwise do.
  public func load() async throws {
    var started: OpaquePointer?
    try check(coppice_session_load(session, &started))
    for try await _ in events(of: StreamHandle(started)) {}
    try Task.checkCancellation()
  }

  /// Makes the reply that is running end with what it has.
  public func cancel() { _ = coppice_session_cancel(session) }
  /// Starts a new conversation. The model stays loaded.
  public func reset() throws { try check(coppice_session_reset(session)) }
  /// Cancels any reply, waits for it, and lets go of the model.
  public func close() { _ = coppice_session_close(session) }

  /// A JSON list of Chat Completions messages.
  public func messages() throws -> Data {
    var text: UnsafeMutablePointer<CChar>?
    try check(coppice_session_messages(session, &text))
    defer { coppice_string_free(text) }
    return Data(String(cString: text!).utf8)
  }

  // Waiting for an event blocks, so it has a thread of its own and takes none from the tasks' pool.
  private func events(of handle: StreamHandle) -> AsyncThrowingStream<ReplyEvent, Error> {
    AsyncThrowingStream { continuation in
      continuation.onTermination = { _ in _ = coppice_stream_cancel(handle.stream) }
      Thread.detachNewThread {
        do {
          while try self.passOnEvent(of: handle, to: continuation) {}
          continuation.finish()
        } catch {
          continuation.finish(throwing: error)
        }
      }
    }
  }

  // False after the last.
  private func passOnEvent(of handle: StreamHandle, to continuation: AsyncThrowingStream<ReplyEvent, Error>.Continuation)
    throws -> Bool
  {
    var pointer: UnsafePointer<coppice_event>?
    try check(coppice_stream_next(handle.stream, -1, &pointer))
    let event = pointer!.pointee
    let (text, name) = (string(event.text), string(event.name))
    switch event.kind {
    case COPPICE_EVENT_TEXT: continuation.yield(.text(text))
    case COPPICE_EVENT_THOUGHT: continuation.yield(.thought(text))
    case COPPICE_EVENT_PROGRESS:
      onProgress?(FetchProgress(model: name, doneBytes: event.done_bytes, totalBytes: event.total_bytes))
    case COPPICE_EVENT_TOOL_CALL:
      let run = tools.first { $0.name == name }?.run
      Task {
        do {
          let result = try await run?(Data(text.utf8)) ?? "error: there is no such tool"
          try check(withTexts(result, "") { result, _ in coppice_stream_answer(handle.stream, result) })
        } catch {
          continuation.finish(throwing: error)
        }
      }
    case COPPICE_EVENT_END:
      if let reply = event.reply?.pointee { continuation.yield(.end(Reply(reply))) }
      return false
    default: break
    }
    return true
  }
}

private final class StreamHandle: @unchecked Sendable {
  let stream: OpaquePointer?
  init(_ stream: OpaquePointer?) { self.stream = stream }
  deinit { coppice_stream_free(stream) }
}

extension Reply {
  fileprivate init(_ reply: coppice_reply) {
    self.init(
      text: string(reply.text), thought: string(reply.thought),
      tokens: Array(UnsafeBufferPointer(start: reply.tokens, count: reply.token_count)),
      finishReason: FinishReason(rawValue: reply.finish_reason.rawValue) ?? .stop, seed: reply.seed,
      promptTokens: reply.prompt_tokens, cachedTokens: reply.cached_tokens, replyTokens: reply.reply_tokens,
      prefillSeconds: reply.prefill_seconds, decodeSeconds: reply.decode_seconds,
      tokensPerSecond: reply.tokens_per_second)
  }
}

private func check(_ status: coppice_status) throws {
  if status == COPPICE_OK { return }
  throw CoppiceError(code: String(cString: coppice_status_name(status)), description: String(cString: coppice_last_error()))
}

private func string(_ text: coppice_text) -> String {
  String(decoding: UnsafeRawBufferPointer(start: text.data, count: text.size), as: UTF8.self)
}

// A dictionary has no order, so keys are sorted to give the same prompt each time.
private func json(_ options: [String: Any]) throws -> String {
  guard JSONSerialization.isValidJSONObject(options) else {
    throw CoppiceError(code: "invalid_argument", description: "an option cannot be written as JSON")
  }
  return String(decoding: try JSONSerialization.data(withJSONObject: options, options: .sortedKeys), as: UTF8.self)
}

private func withTexts(_ first: String, _ second: String, _ call: (coppice_text, coppice_text) -> coppice_status)
  -> coppice_status
{
  first.withCString { a in
    second.withCString { b in
      call(coppice_text(data: a, size: first.utf8.count), coppice_text(data: b, size: second.utf8.count))
    }
  }
}
