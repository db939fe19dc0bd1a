#pragma once

#include <type_traits>
#include <utility>

namespace coppice {

template <class Signature>
class FunctionRef;

// Borrows a callable for the length of a call. Unlike std::function it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
  requires(!std::is_same_v<std::remove_cvref_t<Callable>, FunctionRef>)
      // NOLINTNEXTLINE(google-explicit-constructor, bugprone-forwarding-reference-overload): lambdas convert.
      FunctionRef(Callable&& callable)
      : callable_(&callable), call_([](const void* target, Args... args) -> Result {
          return (*static_cast<std::remove_reference_t<Callable>*>(const_cast<void*>(target)))(
              std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace coppice
