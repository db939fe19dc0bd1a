#include "backend/kernel_fixture.h"

// Launches that are joined, overlapped and replayed must act as if they ran one by one.
namespace coppice {
namespace {

TEST_P(Gpu, CopiesThatShareALaunchKeepTheirOrder) {
  constexpr int kLength = 8;
  const auto gpu = GetParam().make_gpu();
  Values expected = normal_values(random_, 400 * kLength);
  const Buffer buffer = gpu->allocate(expected.size() * sizeof(float));
  gpu->write<float>(expected, buffer.as<float>());
  for (const size_t places : {400, 3, 30}) {
    for (int i = 0; i < 300; ++i) {
      const size_t from = random_() % (places - 1) * kLength + (random_() % 20 == 0 ? kLength / 2 : 0);
      const size_t to = (i % 2 == 0 ? random_() % places : from / kLength + 1) * kLength;
      if (from + kLength > to && to + kLength > from) continue;
      gpu->copy(buffer.as<float>() + from, kLength, buffer.as<float>() + to);
      std::copy_n(&expected[from], kLength, &expected[to]);
    }
    EXPECT_THAT(gpu->view(buffer.as<float>(), expected.size()), testing::ElementsAreArray(expected)) << places;
  }
}

TEST_P(Gpu, SumsThatShareALaunchGiveWhatTheyDoApart) {
  constexpr int kRows = 3;
  constexpr int kWidth = 200;
  const auto gpu = GetParam().make_gpu();
  const Values start = normal_values(random_, 40 * kWidth);
  const Buffer buffer = gpu->allocate(start.size() * sizeof(float));
  const auto memory = buffer.as<float>();
  const auto run = [&](bool apart, int offset) {
    std::mt19937 random(1);
    gpu->write<float>(start, memory);
    const auto norm = memory + 39 * kWidth;
    const auto place = [&] { return memory + random() % 3 * 10 * kWidth + offset; };
    std::vector<RowSum> sums;
    for (int i = 0; i < 100; ++i) {
      sums.push_back({{place(), kRows, norm, 1e-6F}, kWidth, place(), random() % 2 == 0});
      if (random() % 8 == 0) sums.back().shares = norm;
      if (apart) gpu->sum_rows(sums.back());
    }
    if (!apart) gpu->sum_rows_in_turn(sums);
    const auto all = gpu->view(memory, start.size());
    return Values(all.begin(), all.end());
  };
  for (const int offset : {0, 1}) EXPECT_TRUE(run(false, offset) == run(true, offset)) << offset;
}

TEST_P(Gpu, FollowsAPageTableThatKeepsMoving) {
  constexpr int kLayers = 24;
  constexpr KvShape kShape{1, 32};
  const auto gpu = GetParam().make_gpu();
  const Buffer pages = gpu->allocate(2 * kLayers * gpu->kv_page_bytes(kShape));
  const Buffer floats = gpu->allocate(2 * kLayers * kShape.head_dim * sizeof(float));
  const Buffer place = gpu->allocate(sizeof(RowPlace));
  gpu->write<RowPlace>(std::array{RowPlace{0, 0, 1, 0}}, place.as<RowPlace>());
  std::vector<Buffer> tables(kLayers);
  for (int step = 0; step < 100; ++step) {
    Values values(kLayers * kShape.head_dim);
    std::ranges::generate(values, [&] { return static_cast<float>(random_() % 1000); });
    gpu->write<float>(values, floats.as<float>());
    const auto out = floats.as<float>() + values.size();
    for (int layer = 0; layer < kLayers; ++layer) {
      tables[layer] = {};
      tables[layer] = gpu->allocate(sizeof(DevicePtr<std::byte>));
      const auto table = tables[layer].as<DevicePtr<std::byte>>();
      const auto page = pages.as<std::byte>((2 * layer + step % 2) * gpu->kv_page_bytes(kShape));
      gpu->write<DevicePtr<std::byte>>(std::array{page}, table);
      const auto head = floats.as<float>() + layer * kShape.head_dim;
      gpu->attend({.rows = 1,
                   .slots = 1,
                   .heads = 1,
                   .places = place.as<RowPlace>(),
                   .cos_sin = head,
                   .queries = head,
                   .keys = head,
                   .values = head,
                   .cache = {kShape, table},
                   .out = out + layer * kShape.head_dim});
    }
    ASSERT_TRUE(std::ranges::equal(gpu->view(out, values.size()), values)) << step;
  }
}

TEST_P(Gpu, AJoinWaitsForWhicheverSideIsSlower) {
  constexpr int kLong = 200'000;
  const auto gpu = GetParam().make_gpu();
  const Buffer buffer = gpu->allocate(2 * kLong * sizeof(float));
  const Buffer ones = gpu->allocate(kLong * sizeof(float));
  const Buffer seen = gpu->allocate(2 * sizeof(float));
  gpu->write<float>(Values(kLong, 1), ones.as<float>());
  const auto add_one = [&](int side, int width) {
    gpu->sum_rows({{ones.as<float>(), 1}, width, buffer.as<float>() + ((side + 1) * kLong - width)});
  };
  for (int step = 1; step <= 20; ++step) {
    for (const int slow_side : {0, 1}) {
      gpu->run_aside([&] { add_one(0, slow_side == 0 ? kLong : 1); });
      add_one(1, slow_side == 1 ? kLong : 1);
      gpu->join();
      gpu->copy(buffer.as<float>() + ((slow_side + 1) * kLong - 1), 1, seen.as<float>() + slow_side);
    }
    const auto step_count = static_cast<float>(2 * step);
    ASSERT_THAT(gpu->view(seen.as<float>(), 2), testing::ElementsAre(step_count - 1, step_count));
  }
}

TEST_P(Gpu, RepeatedStepsFollowTheirChangingArguments) {
  const auto gpu = GetParam().make_gpu();
  const Buffer buffer = gpu->allocate(200 * sizeof(float));
  const auto in = buffer.as<float>();
  const auto out = in + 100;
  Values expected(100);
  for (int step = 1; step <= 20; ++step) {
    const Values values(100, static_cast<float>(step));
    gpu->write<float>(values, in);
    for (int i = 0; i < 5; ++i) gpu->sum_rows({{in, 1}, 5 * step, out, true, static_cast<float>(step % 3)});
    for (int i = 0; i < 5 * step; ++i) expected[i] += static_cast<float>(5 * step * (step % 3));
    ASSERT_THAT(gpu->view(out, 100), testing::ElementsAreArray(expected)) << step;
  }
}

TEST_P(Gpu, AStartedViewShowsWhatWasQueuedBeforeIt) {
  const auto gpu = GetParam().make_gpu();
  const Buffer buffer = gpu->allocate(3 * sizeof(float));
  const auto values = buffer.as<float>();
  gpu->write<float>(std::array{1.0F}, values);
  std::vector<PendingView<float>> views;
  for (int i = 0; i < 2; ++i) {
    gpu->sum_rows({{values + i, 1}, 1, values + i + 1, false, 3});
    views.push_back(gpu->start_view(values + i + 1, 1));
  }
  EXPECT_EQ(gpu->finish_view(views[0])[0], 3);
  EXPECT_EQ(gpu->finish_view(views[1])[0], 9);
  gpu->clear(values + 2, 1);
  EXPECT_EQ(gpu->view(values + 2, 1)[0], 0);
}

}  // namespace
}  // namespace coppice
