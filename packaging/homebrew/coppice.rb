# This formula has never been run. The repository is its own tap, so the source is the tap's clone: see docs/install.md.
class Coppice < Formula
  desc "Runs large language models on your own computer"
  license all_of: ["MIT", "BSD-2-Clause"]
  head "file://#{Pathname(__dir__).realpath.parent.parent}", using: :git, branch: "main"

  depends_on "boost" => :build
  depends_on "cli11" => :build
  depends_on "cmake" => :build
  depends_on "glslang" => :build
  depends_on "ninja" => :build
  depends_on "nlohmann-json" => :build
  depends_on "pkgconf" => :build
  depends_on "tomlplusplus" => :build
  depends_on "vulkan-headers" => :build
  depends_on "vulkan-volk" => :build
  depends_on "fmt"
  depends_on "jpeg-turbo"
  depends_on "libpng"
  depends_on "openssl@3"
  depends_on "pcre2"
  depends_on "utf8proc"
  depends_on "vulkan-loader"
  depends_on "webp"
  depends_on "xxhash"

  uses_from_macos "curl"
  uses_from_macos "libedit"

  on_macos do
    depends_on "molten-vk"
  end

  on_linux do
    depends_on "hwloc"
  end

  # Homebrew's own conflicts with cmark, which many people have.
  resource "cmark-gfm" do
    url "https://github.com/github/cmark-gfm.git", tag: "0.29.0.gfm.13"
  end

  resource "katex" do
    url "https://github.com/KaTeX/KaTeX/releases/download/v0.16.22/katex.tar.gz"
  end

  resource "prism" do
    url "https://github.com/PrismJS/prism/archive/refs/tags/v1.30.0.tar.gz"
  end

  def install
    ENV.runtime_cpu_detection # Or the compiler's shim drops the flags of each instruction set,
    ENV.O3 # and optimises the kernels for size.
    resources.each { |library| library.stage(buildpath/library.name) }
    cmark = buildpath/"cmark-gfm/installed"
    system "cmake", "-S", "cmark-gfm", "-B", "cmark-gfm/out", "-DCMARK_SHARED=OFF", "-DCMARK_TESTS=OFF",
           "-DCMAKE_POLICY_VERSION_MINIMUM=3.5", *std_cmake_args(install_prefix: cmark)
    system "cmake", "--build", "cmark-gfm/out", "--target", "install"
    system "cmake", "--preset", "release", "-DCOPPICE_TESTS=OFF", "-DCOPPICE_KATEX_DIR=#{buildpath}/katex",
           "-DCOPPICE_PRISM_DIR=#{buildpath}/prism", "-DCMAKE_PREFIX_PATH=#{cmark}", *std_cmake_args
    system "cmake", "--build", "build"
    system "cmake", "--install", "build"
  end

  test do
    assert_match "coppice ", shell_output("#{bin}/coppice --version")
    (testpath/"version.c").write <<~C
      #include <coppice/coppice.h>
      int main(void) { return coppice_version()[0] == 0; }
    C
    system ENV.cc, "version.c", "-I#{include}", "-L#{lib}", "-lcoppice", "-o", "version"
    system "./version"
  end
end
