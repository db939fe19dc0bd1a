// These use a real model, which COPPICE_TEST_MODEL may name as a folder.

import Coppice
import Foundation
import XCTest

private let source = ProcessInfo.processInfo.environment["COPPICE_TEST_MODEL"] ?? "HuggingFaceTB/SmolLM2-135M-Instruct"
private let home = FileManager.default.temporaryDirectory.appendingPathComponent("coppice \(UUID())").path
private let question = "What is the capital of France?"

/// What callbacks on other threads have seen.
private final class Seen<Element>: @unchecked Sendable {
  private let lock = NSLock()
  private var elements: [Element] = []

  func add(_ element: Element) { lock.withLock { elements.append(element) } }
  var all: [Element] { lock.withLock { elements } }
}

final class ChatSessionTests: XCTestCase {
  override class func tearDown() { try? FileManager.default.removeItem(atPath: home) }

  private func open(tools: [Tool] = []) throws -> ChatSession {
    try ChatSession(source, options: ["home": home, "device": "cpu", "temperature": 0, "max_tokens": 40], tools: tools)
  }

  private func clock(_ run: @escaping @Sendable (Data) async throws -> String) -> Tool {
    let zone: [String: Any] = ["zone": ["const": "UTC"]]
    let parameters: [String: Any] = ["type": "object", "properties": zone, "required": ["zone"], "additionalProperties": false]
    return Tool(name: "clock", description: "Tells the time.", parameters: parameters, run: run)
  }

  func testEmbedsAndReranks() async throws {
    let texts = ["Bread rises.", "Paris is in France."]
    let options = ["home": home + " embedders"]
    defer { try? FileManager.default.removeItem(atPath: home + " embedders") }
    let vectors = try await Embedder("all-minilm", options: options).embed(texts)
    XCTAssertEqual(vectors.map(\.count), [384, 384])
    let scores = try await Embedder("ms-marco-minilm", options: options).rerank("Where is Paris?", documents: texts)
    XCTAssertLessThan(scores[0], scores[1])
  }

  func testAStreamsPiecesMakeItsReply() async throws {
    var text = ""
    var last: Reply?
    for try await event in try open().stream(question) {
      if case .text(let piece) = event { text += piece }
      if case .end(let reply) = event { last = reply }
    }
    let reply = try XCTUnwrap(last)
    XCTAssertTrue(text.contains("Paris"), text)
    XCTAssertEqual(reply.text, text)
    XCTAssertEqual(reply.replyTokens, Int64(reply.tokens.count))
    XCTAssertGreaterThan(reply.targetPasses, 0)
    XCTAssertLessThanOrEqual(reply.acceptedTokens, reply.draftedTokens)
  }

  func testAListOfMessagesIsAnsweredAndKept() async throws {
    let session = try open()
    let reply = try await session.reply([["role": "user", "content": question]])
    let messages = try XCTUnwrap(JSONSerialization.jsonObject(with: session.messages()) as? [[String: Any]])
    XCTAssertTrue(reply.text.contains("Paris"), reply.text)
    XCTAssertEqual(messages.map { $0["content"] as? String }, [question, reply.text])
    try session.reset()
    XCTAssertEqual(try session.messages(), Data("[]".utf8))
  }

  func testAToolGetsItsArgumentsAndGivesItsResult() async throws {
    let calls = Seen<Data>()
    let tool = clock { arguments in
      calls.add(arguments)
      return "half past noon"
    }
    let session = try open(tools: [tool])
    _ = try await session.reply("Time?", options: ["tool_choice": ["name": "clock"], "max_tool_rounds": 1])
    XCTAssertEqual(try calls.all.map { try JSONDecoder().decode([String: String].self, from: $0) }, [["zone": "UTC"]])
    XCTAssertTrue(String(decoding: try session.messages(), as: UTF8.self).contains("half past noon"))
  }

  func testAToolsErrorEndsTheReply() async throws {
    struct Broken: Error {}
    do {
      _ = try await open(tools: [clock { _ in throw Broken() }]).reply("Time?", options: ["tool_choice": ["name": "clock"]])
      XCTFail("it replied")
    } catch is Broken {}
  }

  func testCancellingEndsAReplyWithWhatItHas() async throws {
    let session = try open()
    var reason: Reply.FinishReason?
    for try await event in try session.stream("Tell a story.", options: ["ignore_eos": true, "max_tokens": 4000]) {
      session.cancel()
      if case .end(let reply) = event { reason = reply.finishReason }
    }
    XCTAssertEqual(reason, .cancelled)
  }

  func testAPullReportsProgressAndCanBeRemoved() async throws {
    let own = ["home": home + "/other"]
    let progress = Seen<FetchProgress>()
    let name = try await pullModel(source, options: own.merging(["name": "tiny", "quant": "q8"]) { $1 }) { progress.add($0) }
    let last = try XCTUnwrap(progress.all.last)
    XCTAssertEqual([name, last.model], ["tiny", "tiny"])
    XCTAssertTrue(last.totalBytes > 0 && last.doneBytes == last.totalBytes)
    XCTAssertEqual(try listModels(options: own).map { "\($0.name) \($0.quant)" }, ["tiny q8"])
    try removeModel(name, options: own)
    XCTAssertTrue(try listModels(options: own).isEmpty)
  }

  func testAnErrorKeepsItsMessageWhenLocalized() {
    XCTAssertThrowsError(try ChatSession(source, options: ["tempreature": 1])) { error in
      XCTAssertEqual((error as? CoppiceError)?.code, "invalid_argument")
      XCTAssertTrue(error.localizedDescription.contains("tempreature"), error.localizedDescription)
    }
  }
}
