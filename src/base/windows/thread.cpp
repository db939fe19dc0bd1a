#include "base/thread.h"

#include <process.h>

#include <cerrno>

#include "base/error.h"
#include "base/windows/win32.h"

namespace coppice {

Thread::Thread(std::function<void()> work) {
  using Work = std::function<void()>;
  const auto run = [](void* given) noexcept -> unsigned {
    (*std::unique_ptr<Work>(static_cast<Work*>(given)))();
    return 0;
  };
  auto* handed_over = new Work(std::move(work));
  handle_ = ::_beginthreadex(nullptr, kStackBytes, run, handed_over, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (handle_ != 0) return;
  delete handed_over;
  fail(ErrorKind::kOutOfMemory, "cannot start a thread: {}", std::generic_category().message(errno));
}

Thread::~Thread() {
  const win32::OwnedHandle thread(reinterpret_cast<HANDLE>(handle_));
  ::WaitForSingleObject(thread.get(), INFINITE);
}

}  // namespace coppice
