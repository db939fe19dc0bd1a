# shellcheck shell=bash
# Gets, on Debian, what building for another system needs: windows, macos, arm, or linux for an old glibc. Sourced after
# setup.sh. Libraries go in build/SYSTEM/prefix, and the build in build/SYSTEM/out.

# from_conda_forge FOLDER PLATFORM PACKAGE...
from_conda_forge() {
  if ! command -v micromamba >/dev/null; then
    echo "The libraries come from conda-forge, through micromamba, which is not on the PATH."
    return 1
  fi
  CONDA_OVERRIDE_WIN=10 CONDA_OVERRIDE_OSX=13.0 micromamba create --yes --quiet --prefix "$(realpath -m "$1")" \
    --platform "$2" --override-channels --channel conda-forge "${@:3}"
}

# Debian's header-only libraries serve every system. Its CMake files for Boost and fmt would bring in all of /usr/include.
link_headers() {
  mkdir -p "$1/include" "$1"/share/cmake/{Boost,fmt}
  ln -sfn /usr/include/{boost,fmt,nlohmann,CLI,toml++,vulkan,vk_video,volk.c,volk.h} "$1/include/"
  cp -r /usr/share/cmake/{nlohmann_json,CLI11} "$1/share/cmake/"
  cp /usr/lib/*/cmake/Boost-*/BoostConfigVersion.cmake "$1/share/cmake/Boost/"
  echo 'add_library(Boost::headers INTERFACE IMPORTED)' >"$1/share/cmake/Boost/BoostConfig.cmake"
  cp /usr/lib/*/cmake/fmt/fmt-config-version.cmake "$1/share/cmake/fmt/"
  printf '%s\n' 'add_library(fmt::fmt-header-only INTERFACE IMPORTED)' \
    'target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY)' >"$1/share/cmake/fmt/fmt-config.cmake"
}

# from_debian_sources SYSTEM PREFIX NAME... builds small static libraries. It leaves apt's own lists alone.
from_debian_sources() (
  local name folder list own=build/$1/sources
  mkdir -p "$own/lists/partial" "$own/parts"
  cd "$own"
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources; do
    [[ ! -f $list ]] || sed 's/^deb /deb-src /; s/^Types: deb$/Types: deb-src/' "$list" >"parts/${list##*/}"
  done
  local apt=(apt-get -qq -o Dir::Etc::sourcelist=/dev/null -o "Dir::Etc::sourceparts=$PWD/parts"
    -o "Dir::State::lists=$PWD/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
  "${apt[@]}" update
  "${apt[@]}" source --download-only --tar-only "${@:3}"
  for name in "${@:3}"; do
    mkdir -p "$name"
    tar -xf "$name"_*.orig.tar.* -C "$name" --strip-components=1
    folder=$name
    [[ $name != xxhash ]] || folder=xxhash/cmake_unofficial
    cmake -S "$folder" -B "$name/out" -G Ninja --toolchain "$root/cmake/toolchains/$1.cmake" --log-level=ERROR \
      -Wno-dev -Wno-deprecated --no-warn-unused-cli -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS=-w "-DCMAKE_INSTALL_PREFIX=$2" \
      -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_SHARED_LIBS=OFF -DXXHASH_BUILD_XXHSUM=OFF -DCMARK_SHARED=OFF -DCMARK_TESTS=OFF \
      -DPCRE2_SUPPORT_JIT=ON -DPCRE2_BUILD_PCRE2GREP=OFF -DPCRE2_BUILD_TESTS=OFF
    ninja -C "$name/out" install >/dev/null
  done
)

install_zig() {
  local tool tools=build/macos/tools
  [[ ! -x $tools/sw_vers ]] || return 0
  python3 -m venv "$tools/venv"
  "$tools/venv/bin/python" -m pip install --quiet --no-compile --no-cache-dir ziglang==0.17.1
  for tool in cc c++ ar ranlib sw_vers; do ln -sf "$root/cmake/toolchains/zig" "$tools/$tool"; done
}

# Later builds of libcurl, and most of libxml2, bring ICU: 35 MB, which needs a newer libstdc++ than a wheel may assume.
fill_prefix() {
  local prefix=$root/build/$1/prefix blas='libopenblas=*=*pthreads*' pictures=(libjpeg-turbo libpng libwebp-base zlib)
  rm -rf "$prefix"
  case $1 in
    windows)
      [[ -d build/windows/compiler ]] || from_conda_forge build/windows/compiler linux-64 gxx_impl_win-64=15
      from_conda_forge "$prefix" win-64 'libcurl<8.21' openssl 'pcre2>=10.47' "$blas" "${pictures[@]}"
      link_headers "$prefix/Library"
      from_debian_sources windows "$prefix/Library" utf8proc xxhash cmark-gfm
      ;;
    macos)
      from_conda_forge "$prefix" osx-arm64 libcurl openssl libedit "${pictures[@]}"
      link_headers "$prefix"
      from_debian_sources macos "$prefix" utf8proc xxhash cmark-gfm pcre2
      ;;
    linux)
      from_conda_forge "$prefix" linux-64 gxx_linux-64=14 sysroot_linux-64=2.28 'libcurl<8.21' openssl 'pcre2>=10.47' \
        "$blas" libutf8proc xxhash cmark-gfm libedit 'libhwloc=*=default*' libxml2-16=2.15.4=hbdfff7e_1 \
        "${pictures[@]}"
      link_headers "$prefix"
      ;;
    arm)
      mkdir -p "$prefix"
      mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu \
        --include="libc6-dev libstdc++6 ca-certificates $(debian_libraries)" '' "$prefix" /etc/apt/sources.list.d/debian.sources
      symlinks_within "$prefix"
      ;;
  esac
  # Some releases of cmark-gfm include a file that they do not install.
  find "$prefix" -name cmark-gfm-core-extensions.h -exec sed -i 's/"config.h"/<stdbool.h>/' {} +
  touch "$prefix/complete"
}

# Debian's absolute links would lead out to this machine's files.
symlinks_within() {
  local link
  find "$1" -type l -lname '/*' | while IFS= read -r link; do ln -sfn "$1$(readlink "$link")" "$link"; done
}

# build_for SYSTEM TARGET
build_for() {
  install_packages build "$1"
  if [[ $1 == macos ]]; then
    install_zig
    PATH=$root/build/macos/tools:$PATH
  fi
  [[ -f build/$1/prefix/complete ]] || fill_prefix "$1"
  [[ -f build/$1/out/build.ninja ]] || cmake --preset "$1" --log-level=WARNING
  build "$1" "$2"
}
