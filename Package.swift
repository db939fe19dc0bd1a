// swift-tools-version:5.9
// This package has never been compiled. It uses the installed library: see docs/install.md.
import PackageDescription

let package = Package(
  name: "Coppice",
  platforms: [.macOS(.v13)],
  products: [.library(name: "Coppice", targets: ["Coppice"])],
  targets: [
    .systemLibrary(name: "CCoppice", path: "bindings/swift/CCoppice", pkgConfig: "coppice"),
    .target(name: "Coppice", dependencies: ["CCoppice"], path: "bindings/swift/Coppice"),
  ]
)
