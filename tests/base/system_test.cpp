#include "base/system.h"

#include <thread>

#include "base/environment.h"
#include "base/half.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/sockets.h"
#include "base/variables.h"
#include "format/support.h"

namespace coppice {
namespace {

TEST(System, GivesFiguresThatFitTogether) {
  EXPECT_GE(available_cpus(), 1);
  EXPECT_LE(available_cpus(), static_cast<int>(std::thread::hardware_concurrency()));
  EXPECT_GE(available_memory(), uint64_t{64} << 20);
  EXPECT_LT(spare_memory(), static_cast<int64_t>(available_memory()));
}

TEST(Environment, AnEmptyVariableIsUnset) {
  set_variable("COPPICE_TESTED", "value");
  EXPECT_EQ(environment_variable("COPPICE_TESTED", "fallback"), "value");
  set_variable("COPPICE_TESTED", "");
  EXPECT_EQ(environment_variable("COPPICE_TESTED", "fallback"), "fallback");
  EXPECT_EQ(environment_variable("COPPICE_NEVER_SET"), "");
}

TEST(Sockets, APairCarriesBytesAndThenItsEnd) {
  const auto [ours, theirs] = platform::socket_pair();
  platform::send_byte(ours);
  EXPECT_EQ(receive_from(theirs), 1);
  platform::close_socket(ours);
  EXPECT_EQ(receive_from(theirs), 0);
  platform::close_socket(theirs);
}

TEST(ParseDouble, TakesAWholeDecimalNumberWithinRange) {
  EXPECT_EQ(parse_double("-1.5e3"), -1500);
  EXPECT_EQ(parse_double(std::string_view("0.125").substr(0, 3)), 0.1);
  EXPECT_EQ(parse_double("5e-324"), std::numeric_limits<double>::denorm_min());
  EXPECT_EQ(parse_double("inf"), std::numeric_limits<double>::infinity());
  for (const char* text : {"", " 1", "1 ", "+1", "1,5", "0x10", "1e", "1e999", "1e-999"}) {
    EXPECT_EQ(parse_double(text), std::nullopt) << text;
  }
}

TEST(Allocator, CountsWhatIsHeldAndRefusesTheImpossible) {
  Allocator allocator;
  {
    const auto block = allocator.allocate(4 << 20);
#ifdef __linux__
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block.get()) % (2 << 20), 0U);  // For huge pages.
#endif
    EXPECT_EQ(block.get()[(4 << 20) - 1], std::byte{0});
    EXPECT_EQ(allocator.bytes_in_use(), 4U << 20);
  }
  for (const size_t size : {4096, (2 << 20) + 4096}) {
    const auto block = allocator.allocate(size - 1);
    EXPECT_EQ(block.get()[size - 2], std::byte{0});
    EXPECT_EQ(allocator.bytes_in_use(), size);
  }
  EXPECT_EQ(allocator.bytes_in_use(), 0U);
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, "out of memory", [&] { allocator.allocate(size_t{1} << 60); }));
}

TEST(Half, EveryFiniteValueSurvivesAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    ASSERT_EQ(float_to_half(half_to_float(bits)), bits);
    ASSERT_EQ(float_to_half(-half_to_float(bits)), bits | 0x8000);
    ASSERT_EQ(float_to_half((half_to_float(bits) + half_to_float(bits + 1)) / 2), (bits + 1) & ~1);
  }
  EXPECT_EQ(half_to_float(0x3C00), 1.0F);
  EXPECT_EQ(half_to_float(1), 0x1p-24F);
  EXPECT_EQ(float_to_half(1e9F), 0x7C00);
}

}  // namespace
}  // namespace coppice
