import CCoppice
import Foundation

public struct CoppiceError: LocalizedError, CustomStringConvertible {
  /// Such as "invalid_argument", "not_found", "busy" or "closed".
  public let code: String
  public let description: String

  public var errorDescription: String? { description }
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
  public let targetPasses: Int64
  public let draftedTokens: Int64
  public let acceptedTokens: Int64
  public let prefillSeconds: Double
  public let decodeSeconds: Double
  public let tokensPerSecond: Double
}

public enum ReplyEvent: Sendable {
  case text(String)
  case thought(String)
  case end(Reply)
}

extension Reply {
  init(_ reply: coppice_reply) {
    self.init(
      text: string(reply.text), thought: string(reply.thought),
      tokens: Array(UnsafeBufferPointer(start: reply.tokens, count: reply.token_count)),
      finishReason: FinishReason(rawValue: reply.finish_reason.rawValue) ?? .stop, seed: reply.seed,
      promptTokens: reply.prompt_tokens, cachedTokens: reply.cached_tokens, replyTokens: reply.reply_tokens,
      targetPasses: reply.target_passes, draftedTokens: reply.drafted_tokens, acceptedTokens: reply.accepted_tokens,
      prefillSeconds: reply.prefill_seconds, decodeSeconds: reply.decode_seconds,
      tokensPerSecond: reply.tokens_per_second)
  }
}
