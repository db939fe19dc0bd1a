import CCoppice

/// An installed model.
public struct Model: Sendable {
  public let name: String
  /// The hub repo, folder or file that it came from.
  public let source: String
  /// Such as "q4".
  public let quant: String
  public let bytes: UInt64
}

/// Sorted by name. These three take the option "home".
public func listModels(options: [String: Any] = [:]) throws -> [Model] {
  var list: OpaquePointer?
  try check(withTexts(json(options), "") { options, _ in coppice_models_list(options, &list) })
  defer { coppice_model_list_free(list) }
  var models: [Model] = []
  while let model = coppice_model_list_at(list, models.count)?.pointee {
    models.append(Model(name: string(model.name), source: string(model.source), quant: string(model.quant), bytes: model.bytes))
  }
  return models
}

/// Returns the name that the model has been installed under. It also takes "quant", "name" and "force".
@discardableResult
public func pullModel(
  _ source: String, options: [String: Any] = [:], onProgress: (@Sendable (FetchProgress) -> Void)? = nil
) async throws -> String {
  let handle = try StreamHandle { stream in withTexts(source, try json(options)) { coppice_models_pull($0, $1, stream) } }
  let names: AsyncThrowingStream<String, Error> = handle.events(onProgress: onProgress) { event, continuation in
    if event.kind == COPPICE_EVENT_INSTALLED { continuation.yield(string(event.name)) }
  }
  for try await name in names { return name }
  throw CancellationError()
}

public func removeModel(_ name: String, options: [String: Any] = [:]) throws {
  try check(withTexts(name, json(options)) { coppice_models_remove($0, $1) })
}
