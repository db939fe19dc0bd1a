#include "engine/scheduler.h"

#include <thread>
#include <utility>

#include "base/error.h"

namespace coppice {
namespace {

constexpr double kReplyTimePerPromptTime = 0.5;
constexpr int kRoomToStart = 256;      // A job waits until every text could grow by this many tokens.
constexpr int kWorthACheckpoint = 64;  // Tokens saved, for the pass that it adds.
constexpr std::chrono::microseconds kWaitForGrammars(100);  // When each job's own thread is at work on its grammar.

size_t text_length(Job& job) { return job.request().prompt.size() + job.reply().tokens.size(); }

}  // namespace

Scheduler::Scheduler(Model& target, DraftModel* draft, int vocab, std::function<DraftSources()> drafters,
                     const MemoryPlan& plan, const EngineOptions& options, std::optional<StoredTexts> stored)
    : target_(target),
      vocab_(vocab),
      make_drafters_(std::move(drafters)),
      draft_(draft),
      can_rewind_(target.spec().can_rewind() && (draft == nullptr || draft->traits().can_rewind)),
      most_running_(options.parallel),
      most_waiting_(options.queue),
      stored_(std::move(stored)),
      stores_all_(options.prefix_bytes.has_value()),
      batch_(target, draft_, options.tree_size, options.growth),
      cache_(plan.context),
      memory_(target, draft, plan, [this] { return cache_.evict(); }),
      thread_([this] { serve(); }) {
  // So that a turn allocates nothing outside the work of some job, which can then be failed.
  replying_.reserve(most_running_);
  members_.reserve(most_running_);
}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_one();
}

void Scheduler::submit(Job& job) {
  PictureReader pictures(job.request().pictures, target_);
  const std::lock_guard lock(mutex_);
  if (static_cast<size_t>(load_.running) + load_.waiting >= most_running_ + most_waiting_) {
    fail(ErrorKind::kBusy, "the queue is full: {} requests are waiting; try again shortly", load_.waiting);
  }
  arrivals_.push_back({&job, std::move(pictures)});
  load_.waiting += 1;
  has_work_.notify_one();
}

EngineLoad Scheduler::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

std::unique_lock<std::mutex> Scheduler::clear() {
  std::unique_lock lock(working_);
  cache_.clear();
  for (Decoder& decoder : decoders_) decoder.forget();
  batch_.budget().forget_rate();
  return lock;
}

void Scheduler::serve() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, [&] { return stopping_ || !tasks_.empty() || !arrivals_.empty(); });
      if (stopping_) return;
      tasks_.splice(tasks_.end(), arrivals_);
    }
    const std::lock_guard lock(working_);
    take_turn();
    retire();
  }
}

template <class Work>
void Scheduler::attempt(Task& task, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    task.over = true;
    if (error.kind() != ErrorKind::kCancelled) task.failure = std::current_exception();
  } catch (...) {
    task.over = true;
    task.failure = std::current_exception();
  }
}

void Scheduler::take_turn() {
  for (Task& task : tasks_) attempt(task, [&] { task.over = task.job->room() == 0 || task.job->cancelled()(); });
  if (std::ranges::any_of(tasks_, &Task::over)) return;
  share_memory();
  replying_.clear();
  for (Task& task : tasks_) {
    attempt(task, [&] { task.can_run = task.has_memory && !task.over && task.job->is_ready(); });
    if (task.can_run && !task.over && task.decoder->unread() == 0) replying_.push_back(&task);
  }
  // While both kinds of prompt wait, each gets half of the time for reading.
  Task* short_reader = next_reader(false);
  Task* long_reader = next_reader(true);
  if (short_reader == nullptr || long_reader == nullptr) short_debt_ = 0;
  Task* reader = short_reader != nullptr && short_debt_ <= 0 ? short_reader : long_reader;
  const Stopwatch watch;
  if (reader != nullptr && (replying_.empty() || prompt_debt_ <= 0)) {
    attempt(*reader, [&] {
      try {
        read(*reader);
      } catch (const Error& error) {
        // The memory that it lacks may be what the others hold. A token that was drawn but not sent cannot be undone.
        const bool is_whole = reader->decoder->text().size() == text_length(*reader->job);
        if (error.kind() != ErrorKind::kOutOfMemory || running() == 1 || !is_whole) throw;
        run_alone_later({&reader, 1});
      }
    });
    short_debt_ += reader == short_reader ? watch.seconds() : -watch.seconds();
    prompt_debt_ = replying_.empty() ? 0 : prompt_debt_ + kReplyTimePerPromptTime * watch.seconds();
  } else if (!replying_.empty()) {
    step();
    prompt_debt_ = reader == nullptr ? 0 : prompt_debt_ - watch.seconds();
  } else {
    std::this_thread::sleep_for(kWaitForGrammars);
  }
}

// At most, since texts may share pages.
StateBytes Scheduler::bytes_needed(int more_tokens) const {
  StateBytes total;
  for (const Task& task : tasks_) {
    if (task.has_memory)
      total = total + memory_.of_text(task.decoder->text().size() + std::min(more_tokens, task.job->room()));
  }
  return total;
}

size_t Scheduler::running() const { return std::ranges::count_if(tasks_, &Task::has_memory); }

// Jobs start in order, and the oldest never gives way, so each comes to its end.
void Scheduler::share_memory() {
  for (auto task = tasks_.rbegin(); running() > 1 && !memory_.holds(bytes_needed(0)); ++task) {
    if (!std::exchange(task->has_memory, false)) continue;
    attempt(*task, [&] { save(*task), release(*task); });
  }
  bool one_runs_alone = false;
  for (Task& task : tasks_) {
    one_runs_alone = one_runs_alone || task.runs_alone;
    if (task.has_memory) continue;
    const StateBytes needed =
        bytes_needed(kRoomToStart) + memory_.of_text(text_length(*task.job) + std::min(kRoomToStart, task.job->room()));
    const bool must_be_first = one_runs_alone || !memory_.holds(needed);
    if (task.over || running() == most_running_ || (running() > 0 && must_be_first)) return;
    attempt(task, [&] { start(task); });
  }
}

// A pass that failed may have left its drafters half updated, so their states are dropped and not cached.
void Scheduler::run_alone_later(std::span<Task* const> tasks) {
  for (Task* task : tasks) {
    task->has_memory = false;
    task->runs_alone = true;
    attempt(*task, [&] { release(*task); });
  }
  cache_.clear();
  memory_.trim();
}

void Scheduler::start(Task& task) {
  const Request& request = task.job->request();
  const bool is_new = task.decoder == nullptr;
  if (is_new) {
    const auto is_free = [&](Decoder& decoder) { return std::ranges::count(tasks_, &decoder, &Task::decoder) == 0; };
    const auto found = std::ranges::find_if(decoders_, is_free);
    Decoder& decoder =
        found != decoders_.end() ? *found : decoders_.emplace_back(target_, vocab_, make_drafters_(), batch_.grower());
    task.since_start = {};
    decoder.start(request.prompt, task.job->sampling(), task.pictures.rows());
    task.decoder = &decoder;
    if (stored_ && stores_all_) task.folder = PrefixFolders::kShared;
    if (stored_ && !request.saved_chat.empty()) task.folder = PrefixFolders::of_chat(request.saved_chat);
  }
  PrefixCache::Match match = cache_.find(task.decoder->text(), task.pictures.rows());
  if (match.state) task.decoder->restore(std::move(*match.state));
  if (stored_ && !task.folder.empty()) stored_->load(task.folder, *task.decoder);
  const int cached = task.decoder->length();
  task.has_memory = true;
  task.pass_seconds = 0;
  task.first_unread = task.decoder->unread();
  task.is_long = task.first_unread > kFewestChunkRows || task.pictures.has_rows_after(cached);
  task.checkpoints.clear();
  if (!is_new) return;

  task.job->reply().cached_tokens = cached;
  if (ExpertCache* experts = target_.expert_cache(); experts != nullptr && tasks_.size() == 1) {
    if (cached == 0) experts->forget_uses();
    batch_.budget().expect_waiting();
  }
  if (!can_rewind_) plan_checkpoints(task, match.shared);
}

// Only whole pages are stored, so a task that stores its prefix saves it a little earlier.
void Scheduler::plan_checkpoints(Task& task, int shared) const {
  const Request& request = task.job->request();
  const int end = static_cast<int>(request.prompt.size());
  std::vector<int> wanted = request.checkpoints;
  if (!task.folder.empty() && wanted.empty()) wanted.push_back(end - 1);
  wanted.push_back(shared);
  for (int& length : wanted) {
    length -= task.folder.empty() ? 0 : length % kPageSlots;
    for (const PromptPicture& picture : request.pictures) {
      if (picture.firsts.front() < length) length = std::max(length, picture.end());
    }
  }
  std::ranges::sort(wanted);
  for (int last = task.decoder->length(); const int length : wanted) {
    if (length >= last + kWorthACheckpoint && length < end) task.checkpoints.push_back(last = length);
  }
}

// The plan has room for the rows of one long prompt and a short one. So of each kind the one that has begun goes on,
// and then comes the oldest.
Scheduler::Task* Scheduler::next_reader(bool is_long) {
  Task* oldest = nullptr;
  for (Task& task : tasks_) {
    if (!task.can_run || task.over || task.decoder->unread() == 0) continue;
    if (task.is_long != is_long) continue;
    if (task.decoder->in_pass() || task.pictures.in_pass()) return &task;
    if (oldest == nullptr) oldest = &task;
  }
  return oldest;
}

void Scheduler::read(Task& task) {
  Job& job = *task.job;
  Decoder& decoder = *task.decoder;
  std::optional<int> readable = INT32_MAX;
  if (!decoder.in_pass())
    readable = task.pictures.prepare(decoder.length(), &job.cancelled(), [&](uint64_t bytes) { memory_.lend(bytes); });
  if (!readable) return target_.backend().wait();
  const bool is_prompt = job.reply().tokens.empty();
  const ExpertStats before = target_.expert_stats();
  const Stopwatch watch;
  const int end = task.checkpoints.empty() ? INT32_MAX : task.checkpoints.front();
  const int rows =
      decoder.read(std::min(end, *readable), &job.cancelled(), batch_.picker(), [&](const Settled& settled) {
        job.report_progress(1);
        job.reply().prefill_seconds = task.since_start.seconds();
        return job(settled);
      });
  // A GPU would otherwise be given the whole prompt at once, and no reply could come between.
  if (rows > 0 || !replying_.empty()) target_.backend().wait();
  const ExpertStats used = target_.expert_stats() - before;
  job.reply().prefill_experts = job.reply().prefill_experts + used;
  if (decoder.in_pass() || rows > 0) task.pass_seconds += watch.seconds() - used.wait_seconds;
  if (rows > 0) batch_.budget().observe_prompt(rows, std::exchange(task.pass_seconds, 0));

  if (decoder.unread() == 0) task.pictures.release();
  if (decoder.length() == end) {
    save(task);
    store(task);
    task.checkpoints.erase(task.checkpoints.begin());
  } else if (is_prompt && decoder.unread() == 0 && most_running_ > 1 && can_rewind_) {
    save(task);  // Requests that run beside it may start alike.
  }
  if (job.reply().tokens.empty()) job.report_progress(1 - decoder.unread() / task.first_unread);
}

void Scheduler::step() {
  members_.clear();
  for (Task* task : replying_) members_.push_back({task->decoder, task->job->room(), *task->job});
  const ExpertStats before = target_.expert_stats();
  StepTimes times;
  try {
    times = batch_.step(members_);
  } catch (...) {
    if (running() > 1) return run_alone_later(replying_);
    for (BatchMember& member : members_) member.failure = std::current_exception();
  }
  for (size_t i = 0; i < members_.size(); ++i) {
    Task& task = *replying_[i];
    task.failure = members_[i].failure;
    task.over = task.failure != nullptr;
    Reply& reply = task.job->reply();
    reply.target_passes += 1;
    reply.drafted_tokens += members_[i].nodes - 1;
    reply.accepted_tokens += members_[i].accepted;
    reply.draft_seconds += times.draft_seconds;
    reply.decode_seconds = task.since_start.seconds() - reply.prefill_seconds;
    reply.decode_experts = reply.decode_experts + (target_.expert_stats() - before);
  }
}

void Scheduler::save(Task& task) {
  if (task.decoder->in_pass()) task.decoder->abandon_pass();
  cache_.add(task.decoder->text(), task.decoder->save(), task.pictures.rows());
}

void Scheduler::store(Task& task) {
  if (!stored_ || task.folder.empty()) return;
  std::string warning = stored_->store(task.folder, *task.decoder);
  if (!warning.empty()) task.job->reply().warning = std::move(warning);
}

void Scheduler::release(Task& task) {
  task.decoder->release();
  task.pictures.release();
}

void Scheduler::retire() {
  std::list<Task> ended;
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    const auto task = next++;
    if (!task->over && task->job->room() > 0) continue;
    if (task->has_memory && !task->failure) attempt(*task, [&] { save(*task), store(*task); });
    if (task->decoder != nullptr) attempt(*task, [&] { release(*task); });
    ended.splice(ended.end(), tasks_, task);
  }
  if (!ended.empty()) {
    const StateBytes kept = bytes_needed(0) + memory_.of_text(cache_.longest());
    while (cache_.size() > 1 && memory_.is_cache_too_large(kept)) cache_.evict();
    if (target_.expert_cache() != nullptr) memory_.trim();
  }
  {
    const std::lock_guard lock(mutex_);
    const auto started = static_cast<int>(running());
    load_ = {started, static_cast<int>(tasks_.size() + arrivals_.size()) - started, static_cast<int>(cache_.size()),
             memory_.used_bytes(), target_.expert_stats().hit_rate()};
  }
  for (Task& task : ended) task.job->finish(task.failure);
}

}  // namespace coppice
