#include "store/hub/hub_address.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/environment.h"
#include "base/lower_case.h"
#include "store/hub/http.h"

namespace coppice {
namespace {

std::string without_scheme(const std::string& address) {
  for (const std::string_view scheme : {"https://", "http://"}) {
    if (in_lower_case(address).starts_with(scheme)) return address.substr(scheme.size());
  }
  return address;
}

// What follows the host, if that is the hub or the mirror in use.
std::optional<std::string> path_on_hub(const std::string& text) {
  std::string mirror = in_lower_case(without_scheme(environment_variable("HF_ENDPOINT", "hf.co")));
  if (!mirror.ends_with('/')) mirror += '/';
  const std::string address = without_scheme(text);
  for (const std::string_view start : {"huggingface.co/", "www.huggingface.co/", "hf.co/", "hf://", mirror.c_str()}) {
    if (in_lower_case(address).starts_with(start)) return address.substr(start.size());
  }
  return std::nullopt;
}

std::vector<std::string> url_segments(const std::string& path) {
  std::vector<std::string> segments;
  for (size_t start = 0; start < path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    if (end > start) segments.push_back(unescape_url_segment(path.substr(start, end - start)));
    start = end + 1;
  }
  return segments;
}

// A repo's page names in its query the file whose details it has open.
std::string file_in_query(const std::string& path) {
  constexpr std::string_view kKey = "show_file_info=";
  const size_t key = path.find(kKey);
  if (key == std::string::npos) return {};
  const size_t start = key + kKey.size();
  const std::string file = unescape_url_segment(path.substr(start, path.find_first_of("&#", start) - start));
  return file.substr(file.rfind('/') + 1);
}

}  // namespace

std::string repo_from_address(const std::string& text) {
  const std::optional<std::string> path = path_on_hub(text);
  if (!path) return text;
  const std::vector<std::string> parts = url_segments(path->substr(0, path->find_first_of("?#")));
  if (parts.size() < 2 || parts[0] == "datasets" || parts[0] == "spaces" || parts[0] == "collections") return text;
  if (parts[1].find('@') != std::string::npos) return *path;  // Its revision may have slashes.

  // OWNER/REPO/VIEW/REVISION/PATH, where a pull request's revision is refs/pr/NUMBER.
  std::string repo = parts[0] + "/" + parts[1];
  std::string file = file_in_query(*path);
  const auto views = {"tree", "blob", "resolve", "raw", "commit", "commits"};
  if (parts.size() > 3 && std::ranges::find(views, parts[2]) != views.end()) {
    const bool is_pull_request = parts.size() > 5 && parts[3] == "refs" && parts[4] == "pr";
    if (parts[3] != "main") repo += "@" + (is_pull_request ? "refs/pr/" + parts[5] : parts[3]);
    if (file.empty() && parts.size() > (is_pull_request ? 6U : 4U)) {
      // Repos keep the parts of a split GGUF file in a folder that is named for its type.
      if (parts[2] == "tree") return repo + ":" + parts.back();
      file = parts.back();
    }
  }
  return file.ends_with(".gguf") ? repo + ":" + file : repo;
}

}  // namespace coppice
