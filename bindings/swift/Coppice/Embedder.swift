// docs/sdks.md lists the options.

import CCoppice
import Foundation

/// An embedder or a reranker, which is fetched and loaded on first use. Any number of tasks may use it at once.
public final class Embedder: @unchecked Sendable {
  private let session: OpaquePointer?
  private let onProgress: (@Sendable (FetchProgress) -> Void)?

  public init(_ model: String, options: [String: Any] = [:], onProgress: (@Sendable (FetchProgress) -> Void)? = nil) throws {
    var opened: OpaquePointer?
    try check(withTexts(model, json(options)) { coppice_session_open($0, $1, &opened) })
    self.session = opened
    self.onProgress = onProgress
  }

  deinit { coppice_session_free(session) }

  /// A vector for each text.
  public func embed(_ texts: [String], options: [String: Any] = [:]) async throws -> [[Float]] {
    try await rows { stream in try withTexts(json(texts), json(options)) { coppice_session_embed(session, $0, $1, stream) } }
  }

  /// A score for each document, in their order.
  public func rerank(_ query: String, documents: [String], options: [String: Any] = [:]) async throws -> [Float] {
    let settings = try json(options)
    let scores = try await rows { stream in
      withTexts(query, try json(documents)) { query, documents in
        withTexts(settings, "") { options, _ in coppice_session_rerank(session, query, documents, options, stream) }
      }
    }
    return scores.map { $0[0] }
  }

  /// Cancels its work, waits for that, and lets go of the model.
  public func close() { _ = coppice_session_close(session) }

  private func rows(_ start: (UnsafeMutablePointer<OpaquePointer?>) throws -> coppice_status) async throws -> [[Float]] {
    let results: AsyncThrowingStream<[[Float]], Error> = try StreamHandle(start).events(onProgress: onProgress) { event, continuation in
      guard event.kind == COPPICE_EVENT_VECTORS else { return }
      continuation.yield(
        (0..<event.rows).map { Array(UnsafeBufferPointer(start: event.values + $0 * event.columns, count: event.columns)) })
    }
    for try await result in results { return result }
    throw CancellationError()
  }
}
