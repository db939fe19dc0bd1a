#include "backend/backend.h"

namespace coppice {

void Backend::sum_rows_in_turn(std::span<const RowSum> sums) {
  for (const RowSum& sum : sums) sum_rows(sum);
}

void Backend::delta_block(const Convolution& convolution, const DeltaNet& net, const Projection* projection) {
  convolve(convolution);
  delta_net(net);
  if (projection != nullptr) project({net.out, net.rows.count}, {projection, 1});
}

void Backend::advance(std::span<const DeltaNet> nets, std::span<const HistoryStep> histories,
                      std::span<const int> path) {
  for (const DeltaNet& net : nets) advance_delta_net(net, path);
  for (const auto& [channels, kept, from, to, inputs] : histories) {
    const size_t width = channels;
    for (int i = 0, source = static_cast<int>(path.size()); i < kept; ++i, ++source) {
      copy(source < kept ? from + source * width : inputs + path[source - kept] * width, width, to + i * width);
    }
  }
}

}  // namespace coppice
