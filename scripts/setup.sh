# shellcheck shell=bash
# What the scripts share: packages, builds and the Python environment. Sourced; written for bash 3.2, as on macOS.

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=${COPPICE_VENV:-$root/build/venv}

# Homebrew's installer leaves it to the user to put it on the PATH.
if [[ $OSTYPE == darwin* && -x /opt/homebrew/bin/brew ]] && ! command -v brew >/dev/null; then
  PATH=/opt/homebrew/bin:$PATH
fi

# Boost must be 1.81 or newer, which Debian 12's default is not.
debian_boost() {
  if grep -qs -e '^VERSION_CODENAME=bookworm' /etc/os-release; then echo libboost1.81-dev; else echo libboost-dev; fi
}

debian_libraries() {
  echo libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libpcre2-dev libssl-dev libutf8proc-dev libxxhash-dev \
    nlohmann-json3-dev libcmark-gfm-dev libcmark-gfm-extensions-dev libhwloc-dev libvulkan-dev libvulkan-volk-dev \
    libtomlplusplus-dev libpng-dev libturbojpeg0-dev libwebp-dev "$(debian_boost)"
}

# Prints the packages that a purpose needs.
debian_packages() {
  case $1 in
    build) echo g++ cmake ninja-build pkg-config ca-certificates libopenblas0-pthread glslang-tools libjs-katex \
      node-prismjs "$(debian_libraries)" ;;
    test) echo libgtest-dev libgmock-dev python3 python3-venv util-linux-extra chromium chromium-driver \
      mesa-vulkan-drivers vulkan-validationlayers spirv-cross spirv-tools \
      "$([[ -f /usr/include/node/node_api.h ]] || echo nodejs libnode-dev)" ;;
    lint) echo clang-format clang-tidy "$(command -v tsc >/dev/null || echo node-typescript)" ;;
    fuzz) echo clang libclang-rt-dev ;;
    libcxx) echo clang-19 libc++-19-dev libc++abi-19-dev googletest ;;
    packages) echo dpkg-dev file git python3-pip python3-venv ;;
    arm) echo g++-aarch64-linux-gnu qemu-user googletest mmdebstrap ;;
    windows) echo g++-mingw-w64-x86-64-posix googletest ;;
    wine) echo wine wine64 xvfb xauth ;;
    macos) echo python3-venv ;;
  esac
}

homebrew_packages() {
  case $1 in
    build) echo cmake ninja pkgconf boost cli11 cmark-gfm fmt nlohmann-json openssl@3 pcre2 utf8proc xxhash glslang \
      tomlplusplus jpeg-turbo libpng webp molten-vk vulkan-headers vulkan-loader vulkan-volk ;;
    test) echo googletest node python spirv-cross spirv-tools vulkan-validationlayers ;;
    lint) echo llvm typescript ;;
    fuzz) echo llvm ;;
  esac
}

install_with_apt() {
  local package states missing=() sudo=()
  states=$(dpkg-query -W -f ' ${Package}=${db:Status-Status}' "$@" 2>/dev/null || true)
  for package in "$@"; do
    # pkg-config is a name for pkgconf, and any of libcurl's TLS flavours will do.
    case $package in
      pkg-config) command -v pkg-config >/dev/null && continue ;;
      libcurl4-*) pkg-config --exists libcurl 2>/dev/null && continue ;;
    esac
    [[ $states == *" $package=installed"* ]] || missing+=("$package")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  if [[ $EUID -ne 0 ]]; then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}"
      return 1
    fi
    sudo=(sudo)
  fi
  echo "Installing ${missing[*]}"
  local apt=(${sudo[@]+"${sudo[@]}"} env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  "${apt[@]}" update || echo "Could not refresh every package list; trying with those at hand."
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

install_with_homebrew() {
  local package prefix missing=()
  prefix=$(brew --prefix)
  for package in "$@"; do
    [[ ! -d $prefix/opt/$package ]] || continue
    # Linked, it would conflict with cmark.
    if [[ $package == cmark-gfm ]]; then brew install --skip-link "$package"; else missing+=("$package"); fi
  done
  [[ ${#missing[@]} -eq 0 ]] || brew install "${missing[@]}"
}

# The compiler, libcurl and libedit come with Apple's tools.
prepare_macos() {
  if ! xcode-select -p >/dev/null 2>&1; then
    echo "Apple's command line tools are missing. Run: xcode-select --install"
    return 1
  fi
  command -v brew >/dev/null || [[ -f $root/build/build.ninja ]] || echo "To install Homebrew, see https://brew.sh"
}

# unpack_release NAME URL puts one of the chat page's libraries, which only Debian packages, where CMake looks for it.
unpack_release() {
  local folder=$HOME/.cache/coppice-build/$1
  ! grep -qsxF "$2" "$folder/.source" || return 0
  echo "Downloading $2"
  rm -rf "$folder" && mkdir -p "$folder"
  curl -fsSL "$2" | tar -xzf - -C "$folder" --strip-components 1
  echo "$2" >"$folder/.source"
}

# install_packages PURPOSE...
# shellcheck disable=SC2046
install_packages() {
  local purpose
  if [[ $OSTYPE == darwin* ]]; then prepare_macos; fi
  if command -v apt-get >/dev/null; then
    install_with_apt $(for purpose in "$@"; do debian_packages "$purpose"; done)
  elif command -v brew >/dev/null; then
    install_with_homebrew $(for purpose in "$@"; do homebrew_packages "$purpose"; done)
  elif [[ ! -f $root/build/build.ninja ]]; then
    echo "Found neither apt nor Homebrew. The build needs your system's equivalents of: $(debian_packages build)"
  fi
  if ! command -v apt-get >/dev/null; then
    unpack_release katex https://github.com/KaTeX/KaTeX/releases/download/v0.16.22/katex.tar.gz
    unpack_release prism https://github.com/PrismJS/prism/archive/refs/tags/v1.30.0.tar.gz
  fi
}

# Homebrew keeps LLVM off the PATH.
use_llvm() {
  if ! command -v apt-get >/dev/null && command -v brew >/dev/null; then PATH=$(brew --prefix)/opt/llvm/bin:$PATH; fi
}

# locked NAME COMMAND... runs the command while no other script holds the lock NAME. It reads no input and writes only
# to stderr. Perl takes the lock because macOS has no flock(1).
locked() {
  mkdir -p "$root/build"
  (
    perl -e 'flock(STDIN, 2) or die "cannot lock the build folder: $!\n"' <&9
    cd "$root"
    "${@:2}" 9>&-
  ) 9>>"$root/build/$1.lock" </dev/null >&2
}

# configure PRESET [-DNAME=VALUE] runs CMake, unless the preset's folder is ready and already has that setting.
configure() {
  local folder=build/$1
  [[ $1 != release ]] || folder=build
  if ! grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$folder/CMakeCache.txt"; then
    cmake --preset "$@" --fresh --log-level=WARNING # New, or copied from another checkout.
  elif [[ ! -f $folder/build.ninja || CMakePresets.json -nt $folder/build.ninja ]] ||
    { [[ ${2-} == -DCOPPICE_TESTS=ON ]] && ! grep -qx 'COPPICE_TESTS:BOOL=ON' "$folder/CMakeCache.txt"; }; then
    cmake --preset "$@" --log-level=WARNING
  fi
}

# build PRESET TARGET says nothing when the target is up to date.
build() {
  local line
  cmake --build --preset "$1" --target "$2" | while IFS= read -r line; do
    [[ $line == *"Re-checking globbed"* || $line == *"no work to do"* ]] || printf '%s\n' "$line"
  done
}

# Creates or updates $venv. One named by COPPICE_VENV is its owner's to keep up.
install_python_packages() {
  [[ -z ${COPPICE_VENV-} ]] || return 0
  ! cmp -s tests/requirements.txt "$venv/requirements.txt" || return 0
  echo "Installing the tests' Python packages in $venv"
  python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --no-compile --no-cache-dir -r tests/requirements.txt
  cp tests/requirements.txt "$venv/requirements.txt"
}
