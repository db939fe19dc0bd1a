#include "base/thread.h"

#include <pthread.h>

#include <bit>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace coppice {

Thread::Thread(std::function<void()> work) {
  using Work = std::function<void()>;
  const auto run = [](void* given) noexcept -> void* {
    (*std::unique_ptr<Work>(static_cast<Work*>(given)))();
    return nullptr;
  };
  auto* handed_over = new Work(std::move(work));
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t started{};
  const int error = ::pthread_create(&started, &attributes, run, handed_over);
  handle_ = std::bit_cast<uintptr_t>(started);
  ::pthread_attr_destroy(&attributes);
  if (error == 0) return;
  delete handed_over;
  fail(ErrorKind::kOutOfMemory, "cannot start a thread: {}", std::generic_category().message(error));
}

Thread::~Thread() { ::pthread_join(std::bit_cast<pthread_t>(handle_), nullptr); }

}  // namespace coppice
