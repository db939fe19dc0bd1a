#include <fstream>

#include "backend/checkup/verdict.h"
#include "backend/deferred_gpu.h"
#include "backend/reference/reference_backend.h"
#include "base/platform.h"
#include "base/variables.h"
#include "format/cache_files.h"
#include "format/support.h"

namespace coppice {
namespace {

// A driver's fault: `spoil` is given the results of each gated product, and how many rows it had.
class Faulty final : public ReferenceBackend {
 public:
  explicit Faulty(void (*spoil)(float&, int)) : spoil_(spoil) {}

  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                     DevicePtr<float> out) override {
    ReferenceBackend::project_gated(input, gate, up, activation, out);
    spoil_(*out.address, input.rows);
  }

 private:
  void (*spoil_)(float&, int);
};

std::string failure_with(void (*spoil)(float&, int)) {
  Faulty backend(spoil);
  return Checkup{check_kernels(backend)}.first_failure();
}

TEST(Checkup, PassesTheCpu) { EXPECT_EQ(Checkup{check_kernels(*make_backend("cpu", 2))}.first_failure(), ""); }

TEST(Checkup, NamesWrongResultsAndBitsThatDependOnTheRows) {
  EXPECT_EQ(failure_with([](float& value, int /*rows*/) { value = NAN; }), "gated product: its results are wrong");
  EXPECT_EQ(failure_with([](float& value, int rows) { value = rows == 8 ? std::nextafter(value, 9.0F) : value; }),
            "gated product: a row's bits differ in passes of 8 and of 128");
}

class Verdicts : public testing::Test {
 protected:
  Verdicts() {
    set_variable("XDG_CACHE_HOME", (folder_ / "cache").string());
    gpu_.identity = 1;
    gpu_.make_backend = [this](const DeviceInfo& /*self*/) {
      ++checkups_;
      return std::make_unique<Faulty>([](float& value, int /*rows*/) { value = 1000; });
    };
  }
  ~Verdicts() override { set_variable("XDG_CACHE_HOME", earlier_); }

  testing::AssertionResult refuses(const char* cause, bool was_asked_for) {
    return is_refused(ErrorKind::kUnsupported, cause, [&] { check_fitness(gpu_, host_, was_asked_for); });
  }

  TemporaryFolder folder_;
  std::string earlier_ = platform::variable("XDG_CACHE_HOME");
  DeviceInfo host_ = choose_devices("cpu", 2).host;
  DeviceInfo gpu_ = deferred_gpu(true);
  int checkups_ = 0;
};

TEST_F(Verdicts, LastUntilTheDriverChangesOrTheFileIsDamaged) {
  for (const bool was_asked_for : {false, true})
    EXPECT_TRUE(refuses("failed its checks (gated product", was_asked_for));
  EXPECT_EQ(checkups_, 1);
  gpu_.identity = 2;
  EXPECT_TRUE(refuses("failed its checks", false));
  std::ofstream(folder_ / "cache/coppice/verdict-0000000000000002") << "9 and sixteen more letters";
  EXPECT_TRUE(refuses("failed its checks", false));
  EXPECT_EQ(checkups_, 3);
}

TEST_F(Verdicts, KeepAutoFromASlowerGpu) {
  record_verdict(gpu_, {{}, 4, 4}, {{}, 1, 4});
  EXPECT_TRUE(refuses("the test GPU has 50% of the CPU's speed", false));
  check_fitness(gpu_, host_, true);
  record_verdict(gpu_, {{}, 1, 1}, {{}, 1, 4});
  check_fitness(gpu_, host_, false);
  EXPECT_EQ(checkups_, 0);
}

TEST_F(Verdicts, GiveUpOnADriverThatKeepsCrashing) {
  // A crash leaves the file as it is in the middle of the checkup.
  const std::filesystem::path file = folder_ / "cache/coppice/verdict-0000000000000001";
  std::string left;
  gpu_.make_backend = [&](const DeviceInfo& /*self*/) -> std::unique_ptr<Backend> {
    left = contents_of(file);
    fail(ErrorKind::kUnsupported, "crashed");
  };
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(refuses("crashed", false));
    put_file(file, left);
  }
  EXPECT_TRUE(refuses("the program ended each time", false));
}

}  // namespace
}  // namespace coppice
