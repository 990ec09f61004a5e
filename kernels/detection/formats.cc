#include "tessera/detection/formats.h"

#include <ranges>

namespace tessera::detection {
namespace {

struct HeadFormat {
  std::string_view name;
  MatchFormat* match;
};

constexpr auto head_formats = std::to_array<HeadFormat>({
    {"yolov8", match_yolov8},
    {"yolov5", match_yolov5},
    {"yolox", match_yolox},
    {"nanodet", match_nanodet},
    {"yunet", match_yunet},
    {"end-to-end", match_end_to_end},
    {"ssd", match_ssd},
    {"tflite", match_tflite},
    {"detr", match_detr},
    {"rt-detr", match_rt_detr},
});

/// Keeps the matches that have a property, if any has it.
template <typename Predicate>
void prefer_matches(std::vector<SelectedFormat>& matches, const Predicate& predicate) {
  if (std::ranges::any_of(matches, predicate, &SelectedFormat::heads))
    std::erase_if(matches, [&](const SelectedFormat& match) { return !predicate(match.heads); });
}

std::vector<std::string_view> list_names(const std::vector<SelectedFormat>& matches) {
  std::vector<std::string_view> names;
  for (const SelectedFormat& match : matches) {
    if (!std::ranges::contains(names, match.name)) names.push_back(match.name);
  }
  return names;
}

std::string describe_problem(const HeadProblem& problem) {
  std::vector<std::string> shapes;
  shapes.reserve(problem.tensors.size());
  for (const TensorSpec& tensor : problem.tensors)
    shapes.push_back(text::concat(tensor.name, tensor.name.empty() ? "" : " ", tensor.shape));
  std::string description = "the heads " + text::join(shapes, ", ");
  if (const auto size = problem.input_size)
    description += text::concat(" of a ", size->width, 'x', size->height, " input");
  if (problem.keypoint_count > 0)
    description += text::concat(" with keypoints=", problem.keypoint_count);
  return description;
}

/// Whether the format also reads the heads as one class with COCO's keypoints.
bool fits_person_keypoints(HeadProblem problem, std::string_view name) {
  problem.keypoint_count = 17;
  return std::ranges::any_of(
      std::ranges::find(head_formats, name, &HeadFormat::name)->match(problem),
      [](const Heads& heads) {
        return heads.get_class_count() == 1 && heads.get_keypoint_count() == 17;
      });
}

}  // namespace

std::vector<std::string_view> get_format_names() {
  return {std::from_range, std::views::transform(head_formats, &HeadFormat::name)};
}

SelectedFormat select_format(const HeadProblem& problem, std::string_view name,
                             int64_t class_count) {
  std::vector<SelectedFormat> matches;
  for (const HeadFormat& format : head_formats) {
    for (Heads& heads : format.match(problem)) {
      if (problem.keypoint_count == 0 || problem.keypoint_count == heads.get_keypoint_count())
        matches.push_back({format.name, std::move(heads)});
    }
  }
  const std::vector<std::string_view> all_names = list_names(matches);
  if (!name.empty()) std::erase_if(matches, [&](const auto& match) { return match.name != name; });
  if (matches.empty()) {
    const std::string alternatives =
        all_names.empty() ? "no format" : "only " + text::join(all_names, ", ");
    throw_error(describe_problem(problem), name.empty() ? "" : " do not fit format=", name,
                name.empty() ? " fit " : "; they fit ", alternatives);
  }
  const auto has_class_count = [&](const Heads& heads) {
    return class_count > 0 && heads.get_class_count() == class_count;
  };
  if (!name.empty()) prefer_matches(matches, has_class_count);
  prefer_matches(matches, [](const Heads& heads) { return heads.is_typical; });
  prefer_matches(matches, has_class_count);
  if (const std::vector<std::string_view> names = list_names(matches); names.size() > 1) {
    throw_error(describe_problem(problem), " fit several formats; set format to one of ",
                text::join(names, ", "));
  }
  if (class_count == 0 && matches[0].heads.get_keypoint_count() == 0 &&
      fits_person_keypoints(problem, matches[0].name)) {
    throw_error(describe_problem(problem), " fit both ", matches[0].heads.get_class_count(),
                " classes and a pose model; set labels, or keypoints=17");
  }
  if (matches[0].heads.needs_input_size) {
    throw_error(describe_problem(problem), " in format=", matches[0].name,
                " need the size of the model's input; set input-size");
  }
  return std::move(matches[0]);
}

}  // namespace tessera::detection
