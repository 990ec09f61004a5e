// What is measured.
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "job.h"

namespace tessera::bench {
namespace {

using namespace ops;
using enum Type;
using Filter = preproc::Interpolation;

constexpr double scale = 1.0 / 128;

FrameSpec frame(std::string_view format, int64_t width = 1920, int64_t height = 1080) {
  // The peers convert with BT.601.
  return {&pixel_format(format), width, height, {}, Colorimetry::usual_for(0)};
}

std::string get_name(const FrameSpec& frame) {
  return text::concat(frame.format->name, ' ', frame.width, 'x', frame.height);
}

Case resize(const FrameSpec& input, int64_t width, int64_t height, Type type,
            std::string_view layout = "NHWC", Filter filter = Filter::bilinear) {
  return {text::concat("preproc ", get_name(input), " to ", width, 'x', height, ' ', type, ' ',
                       layout, ' ', filter_names[static_cast<size_t>(filter)]),
          preproc::Params{.input = input,
                          .width = width,
                          .height = height,
                          .interpolation = filter,
                          .output = {type, Layout::parse(layout)}}};
}

Case quantize(const Shape& shape, Type type, std::string_view layout) {
  OutputParams output{type, Layout::parse(layout)};
  if (type_info(type).is_integer()) {
    output.quantization = {.scale = 1 / type_info(type).largest, .zero_point = 0};
    if (type == int8) output.quantization.zero_point = -3;
  }
  return {text::concat("quanttess ", shape, " to ", type, ' ', layout),
          quanttess::Params{{shape, float32, Layout::parse("NHWC")}, output}};
}

Case dequantize(const Shape& nhwc, Type type, std::string_view from, std::string_view to = "NHWC") {
  TensorSpec input{nhwc, type, Layout::parse(from)};
  std::vector<int64_t> extents;
  for (const char axis : input.layout.axes())
    extents.push_back(nhwc[std::string("NHWC").find(axis)]);
  input.shape = Shape(extents);
  if (type_info(type).is_integer()) input.quantization = {{scale}, {type == int8 ? -3 : 0}};
  return {text::concat("detessdequant ", nhwc, ' ', type, ' ', from, " to ", to),
          detessdequant::Params{.inputs = {input}, .layout = Layout::parse(to)}};
}

Case transpose(const Shape& shape, Type type, const std::vector<int64_t>& permutation) {
  return {text::concat("permute ", type, ' ', shape, " by ", text::join(permutation, ",")),
          permute::Params{{shape, type}, permutation}};
}

Case count(const FrameSpec& input, Content content, double speedup = 2) {
  constexpr std::array names{"photo", "smooth", "flat", "noise"};
  return {text::concat("histogram ", get_name(input), ' ', names[static_cast<size_t>(content)]),
          histogram::Params{input}, content, Baseline::libraries, speedup};
}

Case against(Case result, Baseline baseline, double speedup) {
  result.baseline = baseline;
  result.speedup = speedup;
  if (baseline == Baseline::videoscale) {
    result.name += ", against videoscale";
    std::get<preproc::Params>(result.params).border = 0;
  }
  return result;
}

Case rotate(Case result, Orientation orientation) {
  result.name += text::concat(", ", direction_names[std::to_underlying(orientation)]);
  std::get<preproc::Params>(result.params).input.orientation = orientation;
  return result;
}

Case regions(std::string_view format = "NV12", Filter filter = Filter::bilinear) {
  Case result = resize(frame(format), 64, 64, int8, "NHWC", filter);
  result.name += ", 32 regions";
  auto& params = std::get<preproc::Params>(result.params);
  params.batch_size = 32;
  params.resize = preproc::Resize::stretch;
  for (int64_t index = 0; index < 32; ++index) {
    result.regions.push_back({index % 8 * 222, index / 8 * 250, 60 + index * 4, 190 - index * 2});
  }
  return result;
}

Case stretch_for_classifier(const FrameSpec& input) {
  Case result = resize(input, 224, 224, float32, "NCHW", Filter::antialias_bicubic);
  result.name += ", stretched";
  std::get<preproc::Params>(result.params).resize = preproc::Resize::stretch;
  return result;
}

Case slice_4k_frame() {
  Case result = resize(frame("NV12", 3840, 2160), 640, 640, int8);
  result.name += ", 32 slices";
  auto& params = std::get<preproc::Params>(result.params);
  params.batch_size = 32;
  params.slice_size = {640, 640};
  params.slice_whole = false;
  result.regions.assign_range(preproc::Plan(params).get_slices());
  return result;
}

Case count_grid(const FrameSpec& input, Content content) {
  Case result = against(count(input, content), Baseline::plain_histogram, 1 / 1.2);
  result.name += ", 16x9 grid";
  std::get<histogram::Params>(result.params).grid = {16, 9};
  return result;
}

class RandomSource {
 public:
  explicit RandomSource(unsigned seed) : random_(seed) {}

  int64_t between(int64_t minimum, int64_t maximum) {
    return minimum + random_() % (maximum - minimum + 1);
  }
  double log_between(double minimum, double maximum) {
    return minimum * std::pow(maximum / minimum, between(0, 1000) / 1000.0);
  }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }

  /// Width and height.
  std::array<int64_t, 2> size(double pixels) {
    const double height = std::sqrt(pixels / log_between(0.5, 2.5));
    return {std::llround(std::ceil(pixels / height)), std::llround(std::ceil(height))};
  }

  Shape image(double elements) {
    const int64_t channels = pick<int64_t>({1, 3, 3, 4, 16, 32, 64, 80, 255, between(2, 300)});
    const auto [width, height] = size(elements / channels);
    return {1, height, width, channels};
  }

  std::string layout(const Shape& shape) {
    const int64_t height = log_between(1, shape[1]);
    const int64_t width = log_between(std::min<int64_t>(4, shape[2]), shape[2]);
    const std::string tile =
        text::concat(height, 'x', width, 'x', pick<int64_t>({shape[3], shape[3], 16}));
    return pick<std::string>({"NHWC", "NCHW", "NCHW8c", "NCHW16c", "NHWC8c", "NHCW16c", "NHW16wC",
                              "mla:" + tile, "mla:" + tile, "mla-c16:" + tile,
                              "mla-cblock:" + tile});
  }

 private:
  std::mt19937 random_;
};

Case random_permutation(RandomSource& random, double elements) {
  const int64_t rank = random.between(2, 6);
  std::vector<int64_t> extents;
  for (int64_t left = rank; left > 0; --left) {
    const double even_share = std::pow(elements, 1.0 / left);
    extents.push_back(
        std::max(2.0, left == 1 ? elements : even_share * random.log_between(0.2, 5)));
    elements /= extents.back();
  }
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  while (std::ranges::is_sorted(order)) {
    for (int64_t at = 1; at < rank; ++at) std::swap(order[at], order[random.between(0, at)]);
  }
  return transpose(Shape(extents), random.pick({uint8, uint8, int16, float32, float32}), order);
}

Case random_case(RandomSource& random, int index) {
  // From 1 KiB of float32 to ten times a 640x640x3 tensor.
  const double elements = random.log_between(256, 12e6);
  const Shape shape = random.image(elements);
  const Type type = random.pick({int8, int8, int8, int16, float16, bfloat16});
  const std::string layout = random.layout(shape);
  const auto [width, height] = random.size(elements);
  const FrameSpec input = frame(random.pick({"NV12", "NV12", "YUY2", "RGB", "GRAY8"}),
                                round_up(width, 4), round_up(height, 2));
  if (index % 9 < 2) return quantize(shape, type, layout);
  if (index % 9 < 4) return dequantize(shape, type, layout, random.pick({"NHWC", "NHWC", "NCHW"}));
  if (index % 9 < 6) return random_permutation(random, elements);
  if (index % 9 == 6) return count(input, random.pick({Content::photo, Content::noise}));
  const auto [to_width, to_height] =
      random.size(std::clamp(elements * random.log_between(0.02, 3), 64.0, 4e6));
  const Type to_type = random.pick({int8, float32});
  const char* to_layout = random.pick({"NHWC", "NCHW"});
  const auto filter = static_cast<Filter>(random.pick({0, 0, 0, 0, 1, 2, 3, 4}));
  return resize(input, to_width, to_height, to_type, to_layout, filter);
}

}  // namespace

std::vector<Case> main_cases() {
  const Shape image{1, 640, 640, 3};
  const Shape features{1, 80, 80, 256};
  const Shape head{1, 80, 80, 64};
  std::vector<Case> cases{
      resize(frame("NV12"), 640, 640, int8),
      resize(frame("NV12"), 608, 608, int8),
      resize(frame("NV12"), 640, 640, int8, "mla:32x128x3"),
      against(resize(frame("NV12"), 640, 640, int8), Baseline::videoscale, 10),
      against(resize(frame("NV12"), 608, 608, int8), Baseline::videoscale, 10),
      rotate(resize(frame("NV12"), 640, 640, int8), Orientation::rotate_90),
      rotate(resize(frame("NV12"), 640, 640, int8), Orientation::rotate_180),
      resize(frame("YUY2", 1280, 720), 640, 640, int8),
      resize(frame("YUY2"), 608, 608, int8, "mla:32x128x3"),
      resize(frame("I420"), 640, 640, int8),
      resize(frame("I420", 1280, 720), 416, 416, int8),
      resize(frame("NV12", 1280, 720), 640, 640, int8),
      against(resize(frame("NV12", 640, 480), 640, 640, int8), Baseline::libraries, 1),
      resize(frame("NV12", 3840, 2160), 640, 640, int8),
      resize(frame("NV12"), 224, 224, float32, "NCHW"),
      resize(frame("NV12"), 640, 640, float32, "NCHW"),
      resize(frame("NV12"), 640, 640, float32),
      resize(frame("NV12"), 640, 640, int8, "mla:640x13x3"),
      resize(frame("NV12"), 640, 640, bfloat16, "mla:640x32x3"),
      resize(frame("RGB", 640, 640), 640, 640, float32, "NCHW"),
  };
  for (size_t filter = 0; filter < filter_names.size(); ++filter) {
    cases.push_back(resize(frame("RGB"), 608, 608, int8, "NHWC", static_cast<Filter>(filter)));
  }
  cases.insert(cases.end(), {
                                stretch_for_classifier(frame("RGB")),
                                stretch_for_classifier(frame("NV12")),
                                stretch_for_classifier(frame("RGB", 640, 480)),
                                resize(frame("rggb"), 640, 640, int8),
                                resize(frame("rggb", 4056, 3040), 640, 640, int8),
                                resize(frame("rggb12le"), 640, 640, int8),
                                resize(frame("rggb12le", 4056, 3040), 640, 640, int8),
                                regions(),
                                regions("NV12", Filter::antialias_bicubic),
                                slice_4k_frame(),
                                quantize(image, int8, "mla:32x128x3"),
                                quantize(image, int8, "mla:640x13x3"),
                                quantize(image, int8, "NCHW16c"),
                                quantize(features, int8, "NCHW16c"),
                                quantize(image, bfloat16, "NHWC"),
                                quantize(image, bfloat16, "mla:640x32x3"),
                                dequantize(head, int8, "NCHW16c"),
                                dequantize(head, int8, "NCHW16c", "NCHW"),
                                dequantize(head, int8, "mla-cblock:1x80x64"),
                                dequantize({1, 80, 80, 80}, int8, "mla-cblock:4x1x80"),
                                dequantize(head, bfloat16, "mla-cblock:16x16x16"),
                                transpose({1080, 1920, 3}, uint8, {2, 0, 1}),
                                transpose({1080, 1920, 3}, uint8, {1, 0, 2}),
                                transpose({80, 80, 256}, float32, {2, 0, 1}),
                                transpose({84, 8400}, float32, {1, 0}),
                                transpose({2048, 2048}, uint8, {1, 0}),
                                transpose({8, 12, 20, 24, 32}, float32, {3, 0, 4, 2, 1}),
                                count(frame("GRAY8"), Content::smooth),
                                count(frame("RGB"), Content::smooth),
                                count(frame("GRAY8"), Content::noise, 1.5),
                                count(frame("GRAY8"), Content::flat),
                                count_grid(frame("GRAY8"), Content::photo),
                                count_grid(frame("RGB"), Content::photo),
                                count_grid(frame("GRAY8"), Content::noise),
                            });
  for (const TypeInfo& info : all_types()) {
    if (info.type < int4 || info.type == uint4) continue;
    cases.push_back(against(quantize(features, info.type, "NHWC"), Baseline::scalar_loop, 4));
    cases.push_back(against(dequantize(features, info.type, "NHWC"), Baseline::scalar_loop, 4));
  }
  return cases;
}

std::vector<Case> random_cases(int count, unsigned seed) {
  RandomSource random(seed);
  std::vector<Case> cases;
  while (std::ssize(cases) < count) cases.push_back(random_case(random, cases.size()));
  return cases;
}

std::vector<Case> fixed_cost_cases() {
  std::vector<Case> cases;
  for (const auto& [width, height, side] : {std::array{4, 4, 4}, {1920, 1080, 640}}) {
    const Shape shape{1, height, width, 3};
    cases.insert(cases.end(),
                 {resize(frame("NV12", width, height), side, side, int8, "mla:32x128x3"),
                  quantize(shape, int8, "mla:32x128x3"), dequantize(shape, int8, "mla:32x128x3"),
                  transpose(shape, uint8, {0, 3, 1, 2}),
                  count(frame("RGB", width, height), Content::photo)});
  }
  // The wider filters hold a strip of the frame.
  cases.push_back(resize(frame("RGBA"), 640, 640, int8, "NHWC", Filter::antialias));
  cases.push_back(regions("RGBA", Filter::antialias));
  return cases;
}

std::vector<Case> thread_cases() {
  const FrameSpec large = frame("NV12", 3840, 2160);
  return {resize(large, 1280, 1280, int8, "NHWC", Filter::bicubic),
          resize(large, 640, 640, int8, "NHWC", Filter::antialias),
          resize(frame("NV12"), 640, 640, int8),
          resize(frame("NV12", 320, 240), 96, 96, int8),
          quantize({1, 160, 160, 256}, mxfp4, "NHWC"),
          quantize({1, 32, 32, 3}, int8, "NHWC"),
          transpose({4096, 4096}, uint8, {1, 0}),
          count(frame("RGB"), Content::photo)};
}

}  // namespace tessera::bench
