// preproc's filters against OpenCV's of the same names.
#include <opencv2/imgproc.hpp>

#include "cases.h"
#include "tessera/ops/preproc.h"

using namespace tessera;
using namespace tessera::test;
using ops::preproc::Interpolation;

/// OpenCV's versions disagree on a pixel whose centre is on the edge between two of the source's.
static bool is_near_edge(int pixel, int from, int to) {
  const double center = (pixel + 0.5) * from / to;
  return std::abs(center - std::round(center)) < 0.004;
}

TEST(filters_match_opencv) {
  for (int seed = 0; seed < get_case_count(200); ++seed) {
    Random random(seed);
    const auto [filter, flag] = random.pick({std::pair{Interpolation::bilinear, cv::INTER_LINEAR},
                                             {Interpolation::nearest, cv::INTER_NEAREST_EXACT},
                                             {Interpolation::area, cv::INTER_AREA},
                                             {Interpolation::bicubic, cv::INTER_CUBIC}});
    const auto side = [&] {
      return static_cast<int>(random.pick({random.between(1, 300), 32 * random.between(1, 12)}));
    };
    const cv::Size from{side(), side()};
    const cv::Size to{side(), side()};
    std::vector<std::byte> pixels = random.bytes(from.area() * 3);
    cv::Mat expected;
    cv::resize(cv::Mat(from, CV_8UC3, pixels.data()), expected, to, 0, 0, flag);

    const ops::preproc::Plan plan({.input = {&pixel_format("RGB"), from.width, from.height},
                                   .width = to.width,
                                   .height = to.height,
                                   .resize = ops::preproc::Resize::stretch,
                                   .interpolation = filter,
                                   .pixel_max = 255});
    const std::array<FrameView::Plane, 1> planes{{{pixels, from.width * 3}}};
    const FrameView frame(plan.params().input, planes);
    const auto levels = reference::read_values(
        plan.output(),
        run_guarded(plan, GuardedBuffer::Edge::end, [&](auto output, auto workspace, auto) {
          run(plan, frame, output, workspace);
        }));
    for (size_t i = 0; i < levels.size(); ++i) {
      const int pixel = static_cast<int>(i / 3);
      if (filter == Interpolation::nearest &&
          (is_near_edge(pixel % to.width, from.width, to.width) ||
           is_near_edge(pixel / to.width, from.height, to.height))) {
        continue;
      }
      EXPECT(std::abs(levels[i] - expected.data[i]) <= 2, "seed ", seed, ", filter ", int{flag},
             ", element ", i, ": ", levels[i], " against ", int{expected.data[i]});
    }
  }
}
