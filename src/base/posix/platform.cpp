#include "base/platform.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "base/posix/parts.h"
#include "base/system.h"
#include "base/types.h"

namespace coppice {

std::string system_name() {
  utsname names{};
  ::uname(&names);
  return fmt::format("{} {} on {}", names.sysname, names.release, names.machine);
}

namespace platform {

const bool kListenerReusesAddress = true;

std::byte* map_pages(size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t paged = round_up(size, static_cast<size_t>(::sysconf(_SC_PAGESIZE)));
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapped = ::mmap(nullptr, paged + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(mapped);
  if (slack == 0) return start;
  const size_t head = -reinterpret_cast<uintptr_t>(start) % kHugePage;
  if (head > 0) ::munmap(start, head);
  start += head;
  ::munmap(start + paged, slack - head);
  posix::prefer_huge_pages(start, size);
  return start;
}

void unmap_pages(std::byte* start, size_t size) { ::munmap(start, size); }

int64_t process_id() { return ::getpid(); }

std::tm local_time(std::time_t time) {
  std::tm local{};
  ::localtime_r(&time, &local);
  return local;
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void set_default_variable(const char* name, const char* value) { ::setenv(name, value, 0); }

void make_private(const std::filesystem::path& folder) { permissions(folder, std::filesystem::perms::owner_all); }

void* library_function(const char* library, const char* name) {
  void* loaded = ::dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return loaded != nullptr ? ::dlsym(loaded, name) : nullptr;
}

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
    fail(ErrorKind::kIo, "cannot make a socket: {}", std::generic_category().message(errno));
  for (const int end : ends) {
    ::fcntl(end, F_SETFD, FD_CLOEXEC);
    ::fcntl(end, F_SETFL, O_NONBLOCK);
  }
  return ends;
}

void send_byte(int socket) { ::send(socket, "!", 1, MSG_NOSIGNAL); }
void close_socket(int socket) { ::close(socket); }

}  // namespace platform
}  // namespace coppice
