#include "base/thread.h"

#include <memory>
#include <system_error>

#include "base/error.h"

namespace coppice {

Thread::Thread(std::function<void()> work) {
  constexpr size_t kStackBytes = size_t{8} << 20;
  using Work = std::function<void()>;
  const auto run = [](void* given) noexcept -> void* {
    (*std::unique_ptr<Work>(static_cast<Work*>(given)))();
    return nullptr;
  };
  auto* handed_over = new Work(std::move(work));
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  const int error = ::pthread_create(&handle_, &attributes, run, handed_over);
  ::pthread_attr_destroy(&attributes);
  if (error == 0) return;
  delete handed_over;
  fail(ErrorKind::kOutOfMemory, "cannot start a thread: {}", std::generic_category().message(error));
}

Thread::~Thread() { ::pthread_join(handle_, nullptr); }

}  // namespace coppice
