#pragma once

#include <cmath>

#include "backend/operations.h"
#include "backend/vulkan/queue.h"
#include "backend/vulkan/traits.h"
#include "base/types.h"

// Turns each operation into launches.
namespace coppice::vulkan {

constexpr Extents kLimits{.columns = 1 << 16,
                          .head_dim = kMostHeadDims,
                          .delta_key_dim = kMostDeltaKeys,
                          .delta_value_dim = 16 * kGateRun,
                          .experts = kMostExperts,
                          .active_experts = kMostExperts};

// These bound the scratch.
constexpr int most_routes_at_once(bool unified) { return unified ? 2048 : 16384; }
constexpr size_t kMostPartialBytes = 16 << 20;
constexpr size_t kMostBareSumBytes = 8 << 20;  // For matrices whose outputs are rotated.

enum class Scratch : uint8_t { kPrepared, kBareSums, kGroups, kHidden, kQueries, kPartials, kExpertTable, kCount };

// What launches need of their backend.
class Launcher {
 public:
  virtual ~Launcher() = default;

  virtual Context& context() const = 0;
  virtual Queue& queue() = 0;
  virtual const Traits& traits() const = 0;
  // Growing discards the contents, and launches a level of its own.
  virtual Address scratch(Scratch which, size_t bytes) = 0;
};

// Calls visit(first, count) for runs of at most `most` of all those.
template <class Visit>
void in_batches(int all, int most, const Visit& visit) {
  for (int first = 0; first < all; first += most) visit(first, std::min(most, all - first));
}

// The start of a row of floats. Null stays null.
template <class T>
Address row_address(DevicePtr<T> rows, size_t row, size_t width) {
  return rows ? address_of(rows + row * width) : 0;
}

// Whether those arrays, and rows of those widths, can be read four floats at a time.
template <class... Parts>
bool in_fours(Parts... parts) {
  const auto fits = []<class Part>(Part part) {
    if constexpr (std::is_same_v<Part, int>) {
      return part % 4 == 0;
    } else if constexpr (std::is_same_v<Part, Address>) {
      return part % 16 == 0;
    } else {
      return address_of(part) % 16 == 0;
    }
  };
  return (fits(parts) && ...);
}

inline float head_scale(const DeltaNetShape& shape) { return 1 / std::sqrt(static_cast<float>(shape.key_dim)); }

// rows.cpp
void embed(Queue& queue, const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
           DevicePtr<float> out);
void copy_rows(Queue& queue, const Matrix& from, Address moves, int count, DevicePtr<std::byte> to);
void sum_rows(Queue& queue, std::span<const RowSum> sums);
void map_rows(Queue& queue, const RowMap& map);

// products.cpp. With a net, the input is its bare results, which are gated as they are prepared.
void project(Launcher& launcher, const Input& input, std::span<const Projection> projections,
             const DeltaNet* net = nullptr);
void project_gated(Launcher& launcher, const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                   DevicePtr<float> out);

// experts.cpp
struct ExpertStarts {
  Address first = 0;  // If they lie one after another,
  Address table = 0;  // or else by number, with null for those to leave out.
  int experts = 0;
  int present = 0;
};
void route(Queue& queue, const Routing& routing);
void apply_experts(Launcher& launcher, const ExpertPass& pass, const ExpertStarts& starts);

// attention.cpp
size_t kv_page_bytes(const KvShape& shape);
void rope_cos_sin(Queue& queue, DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places,
                  int rows, DevicePtr<float> cos_sin);
void attend(Launcher& launcher, const Attention& attention);
void compact_kv(Queue& queue, const KvPages& cache, int base, std::span<const int> path);

// recurrences.cpp
size_t delta_state_bytes(const DeltaNetShape& shape);
void convolve(Queue& queue, const Convolution& convolution);
void delta_net(Launcher& launcher, const DeltaNet& net, const Projection* projection);
void advance_delta_net(Queue& queue, const DeltaNet& net, std::span<const int> path);
void advance_history(Queue& queue, const HistoryStep& step, std::span<const int> path);

}  // namespace coppice::vulkan
