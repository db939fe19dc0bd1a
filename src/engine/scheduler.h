#pragma once

#include <list>

#include "base/system.h"
#include "base/thread.h"
#include "decode/batch.h"
#include "engine/engine_load.h"
#include "engine/engine_options.h"
#include "engine/job.h"
#include "engine/picture_reader.h"
#include "engine/prefix_cache.h"
#include "engine/stored_texts.h"
#include "engine/text_memory.h"

namespace coppice {

// Runs jobs on a thread of its own. Those that are replying share each pass, and prompts are read a layer at a time in
// between. If their texts outgrow the memory plan, the youngest gives up its state and reads its text again later.
// If a shared pass fails, its jobs do the same and then run one at a time, so that only the one at fault fails.
class Scheduler {
 public:
  // Each job in progress has drafters of its own, made by `drafters`. The models share their pages.
  Scheduler(Model& target, DraftModel* draft, int vocab, std::function<DraftSources()> drafters, const MemoryPlan& plan,
            const EngineOptions& options, std::optional<StoredTexts> stored);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();  // No job may be left.

  // The caller must then await the job. Throws kBusy if the queue is full.
  void submit(Job& job);
  EngineLoad load() const;

  // Keeps every job waiting for as long as the lock is held, and forgets all texts and what was learnt from them.
  std::unique_lock<std::mutex> clear();

 private:
  struct Task {
    Job* job;
    PictureReader pictures;
    Decoder* decoder = nullptr;  // From when it first leaves the queue.
    bool has_memory = false;
    bool can_run = false;  // In this turn.
    bool runs_alone = false;
    std::vector<int> checkpoints{};  // Those still ahead.
    std::string folder{};            // In which its prefix is stored, if any.
    double first_unread = 0;
    bool is_long = false;
    double pass_seconds = 0;  // Of the prompt's pass in progress, without waiting for the disk.
    Stopwatch since_start{};
    bool over = false;
    std::exception_ptr failure{};
  };

  void serve();
  void take_turn();
  template <class Work>
  void attempt(Task& task, const Work& work);
  StateBytes bytes_needed(int more_tokens) const;
  void share_memory();
  void start(Task& task);
  void plan_checkpoints(Task& task, int shared) const;
  size_t running() const;
  void run_alone_later(std::span<Task* const> tasks);
  Task* next_reader(bool is_long);
  void read(Task& task);
  void step();
  void save(Task& task);
  void store(Task& task);
  static void release(Task& task);
  void retire();

  Model& target_;
  int vocab_;
  std::function<DraftSources()> make_drafters_;
  DraftModel* draft_;
  bool can_rewind_;
  size_t most_running_;
  size_t most_waiting_;
  std::optional<StoredTexts> stored_;
  bool stores_all_;

  std::mutex working_;  // Guards the models and what follows.
  Batch batch_;
  PrefixCache cache_;
  TextMemory memory_;
  std::list<Decoder> decoders_;
  std::list<Task> tasks_;  // Oldest first.
  std::vector<Task*> replying_;
  std::vector<BatchMember> members_;
  double prompt_debt_ = 0;  // Seconds that replies are owed,
  double short_debt_ = 0;   // and that short prompts owe a long one.

  mutable std::mutex mutex_;  // Guards what follows.
  std::condition_variable has_work_;
  std::list<Task> arrivals_;
  EngineLoad load_;
  bool stopping_ = false;

  Thread thread_;
};

}  // namespace coppice
