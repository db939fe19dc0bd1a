#pragma once

#include <algorithm>

namespace coppice {

// How often a costly drafter is right where the cheap ones are wrong. One that has fallen out of use is given another
// chance after a wait that grows each time.
class DrafterRecord {
 public:
  float skill() const { return skill_; }

  void tested(bool right) {
    weight_ = std::min(weight_ + 1, kLongestMemory);
    skill_ += ((right ? 1.0F : 0.0F) - skill_) / weight_;
    if (skill_ >= kFirstSkill) patience_ = kFirstPatience;
  }

  void step_ended(bool used) {
    idle_steps_ = used ? 0 : idle_steps_ + 1;
    if (idle_steps_ < patience_ || skill_ >= kRetrySkill) return;
    skill_ = kRetrySkill;
    weight_ = kRetryWeight;
    patience_ = std::min(4 * patience_, kLongestPatience);
  }

 private:
  static constexpr float kFirstSkill = 0.6F;
  static constexpr float kFirstWeight = 5;  // In tokens, as are the next two.
  static constexpr float kRetryWeight = 2;
  static constexpr float kLongestMemory = 60;
  static constexpr float kRetrySkill = 0.35F;
  static constexpr int kFirstPatience = 64;
  static constexpr int kLongestPatience = 1024;

  float skill_ = kFirstSkill;
  float weight_ = kFirstWeight;
  int idle_steps_ = 0;
  int patience_ = kFirstPatience;
};

}  // namespace coppice
