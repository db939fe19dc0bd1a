// Texts, errors and streams of the C interface.

import CCoppice
import Foundation

func check(_ status: coppice_status) throws {
  if status == COPPICE_OK { return }
  throw CoppiceError(code: String(cString: coppice_status_name(status)), description: String(cString: coppice_last_error()))
}

func string(_ text: coppice_text) -> String {
  String(decoding: UnsafeRawBufferPointer(start: text.data, count: text.size), as: UTF8.self)
}

// A dictionary has no order, so keys are sorted to give the same prompt each time.
func json(_ value: Any) throws -> String {
  guard JSONSerialization.isValidJSONObject(value) else {
    throw CoppiceError(code: "invalid_argument", description: "an option or a message cannot be written as JSON")
  }
  return String(decoding: try JSONSerialization.data(withJSONObject: value, options: .sortedKeys), as: UTF8.self)
}

func withTexts(_ first: String, _ second: String, _ call: (coppice_text, coppice_text) -> coppice_status)
  -> coppice_status
{
  first.withCString { a in
    second.withCString { b in
      call(coppice_text(data: a, size: first.utf8.count), coppice_text(data: b, size: second.utf8.count))
    }
  }
}

final class StreamHandle: @unchecked Sendable {
  let stream: OpaquePointer?

  init(_ start: (UnsafeMutablePointer<OpaquePointer?>) throws -> coppice_status) throws {
    var started: OpaquePointer?
    try check(start(&started))
    stream = started
  }

  deinit { coppice_stream_free(stream) }

  /// What `take` makes of each event but those of progress. Dropping the result cancels the stream.
  func events<Element>(
    onProgress: (@Sendable (FetchProgress) -> Void)?,
    take: @escaping @Sendable (coppice_event, AsyncThrowingStream<Element, Error>.Continuation) -> Void
  ) -> AsyncThrowingStream<Element, Error> {
    AsyncThrowingStream { continuation in
      continuation.onTermination = { _ in _ = coppice_stream_cancel(self.stream) }
      // Waiting for an event blocks, so it has a thread of its own and takes none from the tasks' pool.
      Thread.detachNewThread {
        do {
          var event: coppice_event
          repeat {
            var pointer: UnsafePointer<coppice_event>?
            try check(coppice_stream_next(self.stream, -1, &pointer))
            event = pointer!.pointee
            if event.kind == COPPICE_EVENT_PROGRESS {
              onProgress?(FetchProgress(model: string(event.name), doneBytes: event.done_bytes, totalBytes: event.total_bytes))
            } else {
              take(event, continuation)
            }
          } while event.kind != COPPICE_EVENT_END
          continuation.finish()
        } catch {
          continuation.finish(throwing: error)
        }
      }
    }
  }
}
