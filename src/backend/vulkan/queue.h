#pragma once

#include <cstring>
#include <deque>
#include <optional>

#include "backend/vulkan/timeline.h"

namespace coppice::vulkan {

struct Grid {
  int x = 1;
  int y = 1;
  int z = 1;
};

// Records launches in levels: those of one level may run together, and a barrier ends it. Barriers and submissions are
// dear on some drivers, so there are few of either.
class Queue {
 public:
  static constexpr int kMostGroups = 32768;  // Well within what any dimension of a grid may have.

  Queue(Context& context, bool is_card);

  // The next launch joins the last one's level. Otherwise each has a level of its own.
  void beside() { is_beside_ = true; }
  // Whether the last level has just one launch of that shader, apart from any that are still aside.
  bool level_is(Shader shader) const { return lone_shader_.at(is_aside_ ? 1 : 0) == shader; }
  // `work` is about how many multiply-adds it is worth.
  template <class Args>
  void launch(const Kernel& kernel, Grid grid, const Args& args, double work = 0) {
    static_assert(std::is_trivially_copyable_v<Args> && sizeof(Args) <= kMostArgumentBytes);
    Launch launch{context_.pipelines().get(kernel), grid, work};
    std::memcpy(launch.arguments.data(), &args, sizeof(Args));
    lone_shader_.at(is_aside_ ? 1 : 0) = is_beside_ ? std::nullopt : std::optional(kernel.shader);
    add(launch);
  }
  // The most work for one launch. A submission has less than twice that, which keeps it far from any watchdog's limit.
  double most_work() const { return most_work_; }
  uint64_t launches() const { return launches_; }

  // Of whole words. From no address, it writes zeros. Copies that keep out of each other's way share a level.
  void copy(Address from, Address to, size_t bytes);
  // Zeroes a new block, which anything queued on either side may have been using.
  void zero(Address block, size_t bytes);

  // Levels that are set aside are held back, and each then shares one with the launches that follow, until a join.
  void set_aside(bool is_aside);
  bool is_aside() const { return is_aside_; }
  void join();

  // Submits after that many launches, and then at ever more, so that the GPU has work while the rest are recorded.
  void open_with(int launches) { opening_ = launches; }
  void start_after(Context::Point point);  // For all that is launched from now on.
  uint64_t flush();                        // Submits what there is, and returns the number of the last submission.
  void wait_for(uint64_t submission);

  struct Counts {
    uint64_t barriers = 0;
    uint64_t submissions = 0;
  };
  Counts counts() const { return {barriers_, timeline_.submitted()}; }

 private:
  struct Launch {
    VkPipeline pipeline;
    Grid grid;
    double work;
    bool is_beside = false;
    std::array<std::byte, kMostArgumentBytes> arguments{};
  };
  struct Copy {
    Address from;
    Address to;
    size_t bytes;

    bool clashes_with(const Copy& other) const;
  };

  void add(Launch launch);
  void begin_level();
  void record_aside_level();
  void record(const Launch& launch);
  void submit();

  Context& context_;
  Timeline timeline_;
  double most_work_;

  bool is_beside_ = false;
  bool is_aside_ = false;
  bool is_joined_ = true;
  std::deque<Launch> aside_;
  uint64_t launches_ = 0;
  std::array<std::optional<Shader>, 2> lone_shader_;  // The second is for asides.
  std::vector<Copy> level_copies_;                    // If the last level has nothing else.

  VkPipeline bound_ = VK_NULL_HANDLE;
  Context::Point after_;
  int unsent_ = 0;
  double unsent_work_ = 0;
  int opening_ = 0;
  uint64_t barriers_ = 0;
};

}  // namespace coppice::vulkan
