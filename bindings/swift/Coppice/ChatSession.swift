// docs/sdks.md lists the options.

import CCoppice
import Foundation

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
    try events { stream in withTexts(message, try json(options)) { coppice_session_send(session, $0, $1, stream) } }
  }

  /// The same for Chat Completions messages. If the last is the assistant's, the reply continues it.
  public func stream(_ messages: [[String: Any]], options: [String: Any] = [:]) throws
    -> AsyncThrowingStream<ReplyEvent, Error>
  {
    try events { stream in
      try withTexts(json(messages), json(options)) { coppice_session_send_messages(session, $0, $1, stream) }
    }
  }

  public func reply(_ message: String, options: [String: Any] = [:]) async throws -> Reply {
    try await end(of: stream(message, options: options))
  }

  public func reply(_ messages: [[String: Any]], options: [String: Any] = [:]) async throws -> Reply {
    try await end(of: stream(messages, options: options))
  }

  /// Fetches and loads the model now, which the first reply would otherwise do.
  public func load() async throws {
    for try await _ in try events({ coppice_session_load(session, $0) }) {}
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

  private func end(of events: AsyncThrowingStream<ReplyEvent, Error>) async throws -> Reply {
    for try await case .end(let reply) in events { return reply }
    throw CancellationError()
  }

  private func events(_ start: (UnsafeMutablePointer<OpaquePointer?>) throws -> coppice_status) throws
    -> AsyncThrowingStream<ReplyEvent, Error>
  {
    let handle = try StreamHandle(start)
    return handle.events(onProgress: onProgress) { event, continuation in
      let text = string(event.text)
      switch event.kind {
      case COPPICE_EVENT_TEXT: continuation.yield(.text(text))
      case COPPICE_EVENT_THOUGHT: continuation.yield(.thought(text))
      case COPPICE_EVENT_TOOL_CALL:
        let run = self.tools.first { $0.name == string(event.name) }?.run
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
      default: break
      }
    }
  }
}
