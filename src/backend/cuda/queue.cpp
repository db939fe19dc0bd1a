#include "backend/cuda/queue.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "backend/cuda/status.h"
#include "base/finally.h"
#include "base/hash.h"
#include "base/types.h"

namespace coppice::cuda {
namespace {

constexpr size_t kShortestGraph = 4;
constexpr int kSightingsForGraph = 3;  // Making a graph costs as much as launching its kernels a few times.
constexpr size_t kRunGrowth = 5;       // Launches are recorded about this many times faster than they run.
constexpr size_t kNotSetUp = SIZE_MAX;
constexpr size_t kMostShapes = 256;
// Kernels share a multiprocessor only if they divide its memory between cache and shared memory alike.
// On an H100 any more than this slowed passes of 32 rows.
constexpr int kSharedMemoryBytes = 140 << 10;

bool is_same(dim3 a, dim3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }

}  // namespace

class Queue::Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    if (instance_ != nullptr) cudaGraphExecDestroy(instance_);
    if (graph_ != nullptr) cudaGraphDestroy(graph_);
  }

  void build(const Run& run, bool overlap) {
    run_ = run;
    check(cudaGraphCreate(&graph_, 0), "making a graph");
    nodes_.resize(run.launches.size());
    for (size_t i = 0; i < nodes_.size(); ++i) {
      check(cudaGraphAddKernelNode(&nodes_[i], graph_, nullptr, 0, parameters(i)), "making a graph");
    }
    add_edges(overlap);
    check(cudaGraphInstantiate(&instance_, graph_, 0), "making a graph");
  }

  bool fits(const Run& run) const {
    return std::ranges::equal(run.launches, run_.launches, [](const Launch& a, const Launch& b) {
      return a.kernel == b.kernel && a.links() == b.links();
    });
  }

  // Returns how many launches it had to change.
  int replay(const Run& run, cudaStream_t stream) {
    int changed = 0;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Launch& next = run.launches[i];
      Launch& last = run_.launches[i];
      const auto* words = &run.words[next.first_word];
      if (is_same(next.grid, last.grid) && is_same(next.threads, last.threads) &&
          next.shared_bytes == last.shared_bytes &&
          std::equal(words, words + next.words, &run_.words[next.first_word])) {
        continue;
      }
      last = next;
      std::copy_n(words, next.words, &run_.words[next.first_word]);
      check(cudaGraphExecKernelNodeSetParams(instance_, nodes_[i], parameters(i)), "changing a graph");
      ++changed;
    }
    check(cudaGraphLaunch(instance_, stream), "launching a graph");
    return changed;
  }

 private:
  void add_edges(bool overlap) {
    std::vector<cudaGraphNode_t> from;
    std::vector<cudaGraphNode_t> to;
    std::vector<cudaGraphEdgeData> edges;
    int last_main = -1;
    int last_aside = -1;
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      const Launch& launch = run_.launches[i];
      const auto follow = [&](int earlier) {
        if (earlier < 0) return;
        from.push_back(nodes_[earlier]);
        to.push_back(nodes_[i]);
        cudaGraphEdgeData& edge = edges.emplace_back();
        if (!overlap || run_.launches[earlier].fences) return;
        edge.from_port = cudaGraphKernelNodePortProgrammatic;
        edge.type = cudaGraphDependencyTypeProgrammatic;
      };
      if (launch.joins || !launch.is_aside || last_aside < 0) follow(last_main);
      if (launch.joins || launch.is_aside) follow(last_aside);
      if (launch.joins) last_aside = -1;
      (launch.is_aside ? last_aside : last_main) = i;
    }
#if CUDART_VERSION >= 13000
    const auto add = cudaGraphAddDependencies;
#else
    const auto add = cudaGraphAddDependencies_v2;
#endif
    check(add(graph_, from.data(), to.data(), edges.data(), edges.size()), "making a graph");
  }

  // Valid until the next call.
  const cudaKernelNodeParams* parameters(size_t index) {
    const Launch& launch = run_.launches[index];
    argument_ = &run_.words[launch.first_word];
    parameters_ = {const_cast<void*>(launch.kernel), launch.grid, launch.threads, launch.shared_bytes, &argument_, {}};
    return &parameters_;
  }

  Run run_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t instance_ = nullptr;
  std::vector<cudaGraphNode_t> nodes_;
  void* argument_ = nullptr;
  cudaKernelNodeParams parameters_{};
};

struct Queue::Known {
  struct Shape {
    int sightings = 0;
    uint64_t last_seen = 0;
    std::unique_ptr<Graph> graph;
  };

  Shape& shape_of(const Run& run) {
    uint64_t key = 0;
    for (const Launch& launch : run.launches) {
      key = mix64(key + reinterpret_cast<uintptr_t>(launch.kernel) + (uint64_t{launch.grid.x} << 40) + launch.links());
    }
    if (shapes.size() >= kMostShapes && !shapes.contains(key)) {
      shapes.erase(std::ranges::min_element(shapes, {}, [](const auto& entry) { return entry.second.last_seen; }));
    }
    Shape& shape = shapes[key];
    shape.last_seen = ++clock;
    shape.sightings = std::min(shape.sightings + 1, kSightingsForGraph);
    return shape;
  }

  std::unordered_map<const void*, size_t> kernels;  // The shared memory that each declares.
  std::unordered_map<uint64_t, Shape> shapes;
  uint64_t clock = 0;
};

Queue::Queue(const Card& card) : card_(card), known_(std::make_unique<Known>()) {
  select_card();
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "starting");
}

Queue::~Queue() {
  cudaStreamSynchronize(stream_);
  cudaStreamDestroy(stream_);
}

void Queue::select_card() const { check(cudaSetDevice(card_.index), "starting"); }

void Queue::record(const void* kernel, dim3 grid, dim3 threads, size_t shared_bytes, const void* args, size_t size) {
  if (grid.x == 0 || grid.y == 0) return;
  size_t& own_bytes = known_->kernels.try_emplace(kernel, kNotSetUp).first->second;
  if (own_bytes == kNotSetUp) {
    cudaFuncAttributes attributes{};
    select_card();
    int most = 0;
    check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
    check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, card_.index), "loading a kernel");
    const int percent = std::min(100 * kSharedMemoryBytes / most, 100);
    most -= static_cast<int>(attributes.sharedSizeBytes);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most), "loading a kernel");
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, percent), "loading a kernel");
    own_bytes = attributes.sharedSizeBytes;
  }
  if (own_bytes + shared_bytes > static_cast<size_t>(card_.shared_bytes)) {
    // CUDA would refuse it too, except where a test describes a lesser card than it has.
    check(cudaErrorLaunchOutOfResources, "launching a kernel");
  }
  if (run_.launches.size() >= longest_run_) {
    const size_t next = is_opening_ ? std::min(kRunGrowth * longest_run_, kLongestRun) : 0;
    flush();
    if (next > 0) open_with(next);
  }
  const size_t first = run_.words.size();
  const size_t words = ceil_div(size, sizeof(uint64_t));
  run_.words.resize(first + words);
  std::memcpy(&run_.words[first], args, size);
  run_.launches.push_back({kernel, grid, threads, static_cast<unsigned>(shared_bytes), first, words, is_aside_,
                           std::exchange(joins_, false)});
}

cudaStream_t Queue::flush() {
  const Finally forget([&] {
    run_.launches.clear();
    run_.words.clear();
    longest_run_ = kLongestRun;
    is_opening_ = false;
  });
  select_card();
  send();
  return stream_;
}

void Queue::send() {
  if (run_.launches.size() < kShortestGraph) return launch_each();
  Known::Shape& shape = known_->shape_of(run_);
  if (shape.sightings < kSightingsForGraph) return launch_each();
  std::unique_ptr<Graph> graph = std::move(shape.graph);  // One that throws is not kept.
  if (!graph || !graph->fits(run_)) {
    // The GPU gets on with this run while the graph is made for the next.
    launch_each();
    graph = std::make_unique<Graph>();
    graph->build(run_, card_.overlaps_kernels);
  } else {
    counts_.changed += graph->replay(run_, stream_);
    counts_.replayed += run_.launches.size();
  }
  shape.graph = std::move(graph);
}

void Queue::launch_each() {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  for (bool is_fenced = true; const Launch& launch : run_.launches) {  // The run before may have ended with a fence.
    const bool overlaps = !std::exchange(is_fenced, launch.fences) && card_.overlaps_kernels;
    const cudaLaunchConfig_t config{launch.grid, launch.threads, launch.shared_bytes,
                                    stream_,     &early,         overlaps ? 1U : 0U};
    void* argument = &run_.words[launch.first_word];
    check(cudaLaunchKernelExC(&config, launch.kernel, &argument), "launching a kernel");
  }
  counts_.launched += run_.launches.size();
}

void Queue::wait() {
  check(cudaStreamSynchronize(flush()), "running its kernels");
  ++counts_.waits;
}

}  // namespace coppice::cuda
