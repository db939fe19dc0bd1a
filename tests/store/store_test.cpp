#include <future>

#include "base/lower_case.h"
#include "format/packed_writer.h"
#include "store/names.h"
#include "store/staging.h"
#include "store/tiny_checkpoint.h"

namespace coppice {
namespace {

class StoreTest : public StoreFixture {
 protected:
  void SetUp() override { checkpoint_.write(folder_); }
  void TearDown() override { current_path(original_folder_); }

  // Gives the folder a stop id by which its imports can be told apart.
  void change_folder() { put_file(folder_ / "generation_config.json", R"({"eos_token_id": 9})"); }
  static bool has_change(const InstalledModel& model) { return model.info.stop_ids.back() == 9; }

  std::filesystem::path original_folder_ = std::filesystem::current_path();
};

TEST_F(StoreTest, AnEmptyStoreCreatesNothing) {
  EXPECT_TRUE(store_.list().models.empty());
  EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "no model named x", [&] { store_.find("x"); }));
  EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "no model named x", [&] { store_.remove("x"); }));
  EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "x was not found", [&] { store_.resolve("x"); }));
  EXPECT_FALSE(exists(store_.home()));
}

TEST_F(StoreTest, WidthsOfOneSourceCoexist) {
  EXPECT_EQ(store_.pull(folder_.string(), pull_as(Encoding::kF16)).name, "tiny:f16");
  for (const std::string& spelling : {std::string("tiny"), std::string("tiny:f16"), folder_.string() + "/."}) {
    EXPECT_EQ(store_.resolve(spelling).name, "tiny:f16");
    EXPECT_EQ(store_.find(spelling).name, "tiny:f16");
  }
  EXPECT_EQ(store_.resolve(folder_.string() + ":q8").name, "tiny:q8");
  EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "tiny:q8 or tiny:f16", [&] { store_.remove("tiny"); }));
  EXPECT_EQ(store_.resolve(folder_.string(), pull_as(Encoding::kQ4)).name, "tiny");
  EXPECT_EQ(store_.resolve(folder_.string()).name, "tiny");
  store_.remove("tiny");
  EXPECT_THAT(files_in_store(), testing::UnorderedElementsAre("tiny%3Aq8.coppice", "tiny%3Af16.coppice"));
}

TEST_F(StoreTest, AChangedFolderIsImportedAgainButANameIsASnapshot) {
  store_.pull(folder_.string(), pull_as(Encoding::kQ8, "kept"));
  EXPECT_EQ(store_.resolve(folder_.string()).name, "kept");
  change_folder();
  const InstalledModel fresh = store_.resolve(folder_.string());
  EXPECT_TRUE(has_change(fresh));
  EXPECT_EQ(fresh.name, "tiny:q8");
  EXPECT_FALSE(has_change(store_.resolve("kept")));

  const auto touched = last_write_time(folder_ / "model.safetensors") + std::chrono::seconds(5);
  const std::string before = contents_of(fresh.path);
  flip_bit(folder_ / "model.safetensors", file_size(folder_ / "model.safetensors") - 2);
  last_write_time(folder_ / "model.safetensors", touched);
  const InstalledModel newest = store_.resolve(folder_.string());
  EXPECT_EQ(newest.name, "tiny:q8-2");
  EXPECT_FALSE(contents_of(newest.path) == before);
  EXPECT_TRUE(contents_of(fresh.path) == before);
  EXPECT_EQ(store_.resolve(folder_.string()).name, newest.name);
}

TEST_F(StoreTest, OnlyAPullReplacesADamagedModel) {
  const std::filesystem::path path = store_.pull(folder_.string()).path;
  resize_file(path, 5000);
  EXPECT_EQ(store_.resolve(folder_.string()).name, "tiny-2");
  EXPECT_EQ(file_size(path), 5000U);
  EXPECT_EQ(store_.pull(folder_.string()).path, path);
}

TEST_F(StoreTest, FilesThatMacOsLeavesBesideOthersAreIgnored) {
  const std::filesystem::path path = store_.pull(folder_.string()).path;
  for (const auto& sidecar :
       {folder_ / "._config.json", folder_ / "._model.safetensors", path.parent_path() / "._tiny.coppice"}) {
    put_file(sidecar, "attributes");
  }
  EXPECT_EQ(store_.resolve(folder_.string()).path, path);
  EXPECT_TRUE(store_.list().damaged.empty());
}

TEST_F(StoreTest, AFirstUseWaitsForAnotherPullOfItsModel) {
  const std::filesystem::path other = store_.pull(folder_.string(), pull_as({}, "other")).path;
  std::optional<Staging> held(std::in_place, ModelPaths(store_.home(), "tiny"));
  rename(other, held->paths().partial.parent_path() / "finished");
  PullOptions options;
  options.on_progress = [&](const StoreProgress& progress) {
    EXPECT_THAT(progress.waiting, testing::HasSubstr("another process"));
    rename(held->paths().partial.parent_path() / "finished", held->paths().model);
    held.reset();
    return true;
  };
  EXPECT_EQ(store_.resolve(folder_.string(), options).name, "tiny");
  EXPECT_THAT(files_in_store(), testing::ElementsAre("tiny.coppice"));
}

TEST_F(StoreTest, RacingPullsOfNamesakesAllKeepTheirModels) {
  std::vector<std::string> sources;
  std::vector<std::future<void>> pulls;
  for (const char* parent : {"a", "b", "c", "d"}) {
    sources.push_back(checkpoint_.write(temporary_ / parent / "tiny"));
    pulls.push_back(std::async(std::launch::async, [this, source = sources.back()] {
      while (is_refused(ErrorKind::kBusy, "already being pulled", [&] { store_.pull(source); })) continue;
    }));
  }
  for (std::future<void>& pull : pulls) pull.get();
  std::vector<std::string> installed;
  for (const InstalledModel& model : store_.list().models) installed.push_back(store_.verify(model.name).info.source);
  EXPECT_THAT(installed, testing::UnorderedElementsAreArray(sources));
}

TEST_F(StoreTest, ARelativePathThatSpellsANameMeansTheFolder) {
  current_path(folder_.parent_path());
  store_.pull("tiny", pull_as(Encoding::kF16, "tiny"));
  store_.pull("tiny", pull_as(Encoding::kQ4, "narrow"));
  EXPECT_EQ(store_.resolve("tiny").name, "tiny");
  change_folder();
  EXPECT_TRUE(has_change(store_.resolve("tiny")));
  EXPECT_EQ(store_.resolve("tiny").name, "tiny:f16");
  EXPECT_FALSE(has_change(store_.find("tiny")));

  const std::string namesake = checkpoint_.write(temporary_ / "elsewhere" / "tiny");
  current_path(temporary_ / "elsewhere");
  EXPECT_EQ(store_.resolve("tiny").info.source, namesake);
}

TEST_F(StoreTest, ADefaultNameNeverReplacesAnotherSourcesModel) {
  store_.pull(folder_.string());
  const std::string namesake = checkpoint_.write(temporary_ / "elsewhere/tiny");
  const std::string name = store_.pull(namesake).name;
  EXPECT_THAT(name, testing::StartsWith("tiny-"));
  EXPECT_EQ(store_.pull(namesake).name, name);
  EXPECT_EQ(store_.find("tiny").info.source, folder_.string());
}

TEST_F(StoreTest, RandomWeightsNeverStandInForRealOnes) {
  TinyCheckpoint(300).write(folder_);
  store_.pull(folder_.string(), pull_as({}, "", true));
  EXPECT_FALSE(store_.resolve(folder_.string()).info.random_weights);
}

TEST_F(StoreTest, AFailedOrCancelledPullLeavesTheInstalledModelWhole) {
  const std::string before = contents_of(store_.pull(folder_.string()).path);
  PullOptions cancelling;
  cancelling.on_progress = [](const StoreProgress& progress) { return progress.total_bytes == 0; };
  EXPECT_TRUE(is_refused(ErrorKind::kCancelled, "tiny", [&] { store_.pull(folder_.string(), cancelling); }));
  checkpoint_.tensors["model.norm.weight"].scale = std::numeric_limits<float>::infinity();
  checkpoint_.write(folder_);
  EXPECT_THROW(store_.pull(folder_.string()), Error);
  EXPECT_TRUE(contents_of(store_.verify("tiny").path) == before);
  EXPECT_THAT(files_in_store(), testing::ElementsAre("tiny.coppice"));
}

TEST_F(StoreTest, ProgressEndsAtTheSizeOfTheWeights) {
  uint64_t done = 0;
  PullOptions options;
  options.on_progress = [&](const StoreProgress& progress) {
    EXPECT_EQ(progress.name, "tiny");
    EXPECT_TRUE(done <= progress.done_bytes && progress.done_bytes <= progress.total_bytes);
    done = progress.done_bytes;
    return true;
  };
  store_.pull(folder_.string(), options);
  const std::string file = contents_of(folder_ / "model.safetensors");
  EXPECT_EQ(done, file.size() - file.find("]}}") - 3);
}

TEST_F(StoreTest, ANameBeingPulledIsBusyButStillUsable) {
  store_.pull(folder_.string());
  const Staging held(ModelPaths(store_.home(), "tiny"));
  EXPECT_TRUE(is_refused(ErrorKind::kBusy, "tiny is already being pulled", [&] { store_.pull(folder_.string()); }));
  EXPECT_TRUE(is_refused(ErrorKind::kBusy, "tiny is already being pulled", [&] { store_.remove("tiny"); }));
  EXPECT_TRUE(held.file().is_at_path());
  EXPECT_EQ(store_.resolve("tiny").name, "tiny");
  EXPECT_EQ(store_.pull(folder_.string(), pull_as({}, "other")).name, "other");
}

TEST_F(StoreTest, DamageIsReportedAndMendedByAPull) {
  const std::filesystem::path path = store_.pull(folder_.string()).path;
  flip_bit(path, PackedFile(path).entry("layers.0.ffn.gate").offset);
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "layers.0.ffn.gate", [&] { store_.verify("tiny"); }));
  resize_file(store_.pull(folder_.string(), pull_as({}, "cut")).path, 5000);
  put_file(path.parent_path() / "notes.txt", "not ours");
  const StoreListing listing = store_.list();
  EXPECT_EQ(listing.models.size(), 1U);
  ASSERT_EQ(listing.damaged.size(), 1U);
  EXPECT_THAT(listing.damaged[0].reason, testing::HasSubstr("cut.coppice is cut short"));
  store_.remove("cut");
  store_.pull(folder_.string());
  store_.verify("tiny");
}

TEST_F(StoreTest, AWellSealedDescriptionIsStillChecked) {
  const InstalledModel model = store_.pull(folder_.string());
  const std::string good = serialize_model_info(model.info);
  const std::pair<std::string_view, const char*> changes[] = {{"\"stop_ids\":[1]", "\"stop_ids\":[20]"},
                                                              {"\"stop_ids\":[1]", "\"stop_ids\":[4294967297]"},
                                                              {"\"sampling\":{}", R"("sampling":{"top_k":1e30})"},
                                                              {"\"family\"", "\"other\""},
                                                              {"\"random_weights\":false", "\"random_weights\":[]"}};
  for (const auto& [from, to] : changes) {
    const std::string text = std::string(good).replace(good.find(from), from.size(), to);
    const File file = File::open_to_write(model.path);
    PackedWriter writer(file, lay_out_entries({{kInfoEntry, text.size(), {}}}));
    writer.write_entry(0, text);
    writer.finish();
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "tiny.coppice", [&] { store_.find("tiny"); })) << to;
  }
}

TEST_F(StoreTest, NamesStayInsideTheStore) {
  put_file(store_.home() / "outside.coppice", "kept");
  for (const std::string& name : std::vector<std::string>{"../outside", "/tmp/x", "a/../../b", "..", ".", "a//b", "a/",
                                                          "-x", "a\nb", "\xFF", std::string(241, 'n')}) {
    EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "cannot name",
                           [&] { store_.pull(folder_.string(), pull_as({}, name)); }));
    EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "no model named", [&] { store_.remove(name); }));
  }
  EXPECT_THAT(files_in_store(), testing::ElementsAre("outside.coppice"));

  const std::vector<std::string> names = {".x", "a%2Fb", "a.partial", "a/b", "mod\u00E8le 1.5"};
  for (const std::string& name : names) {
    EXPECT_EQ(store_.pull(folder_.string(), pull_as({}, name)).path.parent_path(), store_.home() / "models");
  }
  std::vector<std::string> listed;
  for (const InstalledModel& model : store_.list().models) listed.push_back(model.name);
  EXPECT_EQ(listed, names);
}

TEST_F(StoreTest, FileNamesSuitNtfsAndADiskThatIsBlindToCase) {
  const std::vector<std::string> names = {"CON", "Tiny", "a:b", R"(a\..\..\b)", "com1.x", "nul", "tiny", "why?<*|\">"};
  std::set<std::string> files;
  for (const std::string& name : names) {
    const std::string file = in_lower_case(store_.pull(folder_.string(), pull_as({}, name)).path.filename().string());
    EXPECT_EQ(file.find_first_of(R"(\/:*?"<>|)"), std::string::npos) << file;
    EXPECT_THAT(file.substr(0, file.find('.')), testing::Not(testing::AnyOf("con", "nul", "com1")));
    files.insert(file);
  }
  EXPECT_EQ(files.size(), names.size());
  std::vector<std::string> listed;
  for (const InstalledModel& model : store_.list().models) listed.push_back(model.name);
  EXPECT_EQ(listed, names);
}

TEST_F(StoreTest, AModelThatCannotBeReplacedLosesNoWork) {
  const ModelPaths paths(store_.home(), "tiny");
  put_file(paths.model / "in the way", "");
  put_file(paths.partial, "weights");
  put_file(paths.journal, "pieces");
  EXPECT_TRUE(is_refused(ErrorKind::kIo, "cannot replace", [&] { Staging(paths).publish(); }));
  EXPECT_EQ(contents_of(paths.partial), "weights");
  EXPECT_EQ(contents_of(paths.journal), "pieces");
}

TEST_F(StoreTest, SourcesAreTakenApart) {
  const SourceName source = parse_source_name("Owner/repo-1.7B@refs/pr/2:q8");
  EXPECT_TRUE(!source.is_folder && source.location == "Owner/repo-1.7B" && source.revision == "refs/pr/2" &&
              source.quant == Encoding::kQ8);
  EXPECT_EQ(default_model_name(source, Encoding::kQ8, false), "Owner/repo-1.7B@refs/pr/2:q8");
  for (const char* bad : {"", "repo", "a/b/c", "../absent", "a/b?x=1", "a/b#c", "a/b%2F", "a b/c", "a/b\r\nX: y",
                          "a/b@", "a/b@..", "a/b@x/../y", "a/b:q3", "/absent/folder"}) {
    EXPECT_THROW(parse_source_name(bad), Error) << bad;
  }
#ifndef _WIN32  // There it is this folder, whether or not there is an "a".
  EXPECT_THROW(parse_source_name("a/.."), Error);
#endif
  EXPECT_TRUE(
      is_refused(ErrorKind::kUnsupported, "is a file", [&] { store_.pull((folder_ / "config.json").string()); }));
}

TEST_F(StoreTest, AHomeThatCannotBeMadeIsAnIoError) {
  EXPECT_TRUE(
      is_refused(ErrorKind::kIo, "config.json", [&] { Store(folder_ / "config.json").pull(folder_.string()); }));
}

TEST(DefaultDrafter, FollowsTheShapeWhateverTheSource) {
  ModelInfo info;
  info.family = "llama";
  info.source = "/a/folder";
  info.spec.vocab = 49152;
  info.spec.width = 2048;
  info.spec.layers.resize(24);
  EXPECT_THAT(default_drafters(info),
              testing::ElementsAre("smollm2:135m-calibrated", "HuggingFaceTB/SmolLM2-135M-Instruct"));
  info.random_weights = true;
  EXPECT_THAT(default_drafters(info), testing::IsEmpty());
  info.random_weights = false;
  info.spec.width = 576;
  EXPECT_THAT(default_drafters(info), testing::IsEmpty());
}

TEST(DefaultDrafter, IsAModelsOwnHeadAndOnAGpuFirstItsDflash) {
  ModelInfo info;
  info.source = "Qwen/Qwen3.5-9B";
  info.drafter.emplace();
  EXPECT_THAT(default_drafters(info), testing::ElementsAre("mtp"));
  EXPECT_THAT(default_drafters(info, true), testing::ElementsAre("z-lab/Qwen3.5-9B-DFlash", "mtp"));
  EXPECT_EQ(catalogue_target_of("z-lab/Qwen3.5-9B-DFlash"), info.source);
}

}  // namespace
}  // namespace coppice
