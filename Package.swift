// swift-tools-version:5.9
// It uses the XCFramework if scripts/xcframework has made one, and else the installed library: see docs/install.md.
import Foundation
import PackageDescription

let framework = "build/CCoppice.xcframework"
let hasFramework = FileManager.default.fileExists(atPath: "\(Context.packageDirectory)/\(framework)")

let package = Package(
  name: "Coppice",
  platforms: [.macOS(.v13), .iOS(.v16)],
  products: [.library(name: "Coppice", targets: ["Coppice"])],
  targets: [
    hasFramework
      ? .binaryTarget(name: "CCoppice", path: framework)
      : .systemLibrary(name: "CCoppice", path: "bindings/swift/CCoppice", pkgConfig: "coppice"),
    .target(name: "Coppice", dependencies: ["CCoppice"], path: "bindings/swift/Coppice"),
    .testTarget(name: "CoppiceTests", dependencies: ["Coppice"], path: "tests/swift"),
  ]
)
