#include "tessera/ops/preproc.h"

#include <deque>

#include "cases.h"
#include "support/reference_preproc.h"
#include "support/reference_regions.h"
#include "tessera/image/image_kernel.h"

using namespace tessera;
using namespace tessera::test;
namespace preproc = ops::preproc;
using preproc::Interpolation;
using preproc::Resize;

namespace {

/// A frame of noise, with each plane against a guard page.
class NoiseFrame {
 public:
  NoiseFrame(const FrameSpec& spec, Random& random) {
    for (int plane = 0; plane < spec.format->plane_count(); ++plane) {
      const int64_t stride = spec.row_bytes(plane) + random.pick({0, 0, 3, 64});
      const size_t size = (spec.rows(plane) - 1) * stride + spec.row_bytes(plane);
      memory_.emplace_back(size,
                           random.pick({GuardedBuffer::Edge::start, GuardedBuffer::Edge::end}));
      std::ranges::copy(random.bytes(size), memory_.back().bytes().begin());
      planes_.push_back({memory_.back().bytes(), random.one_in(8) ? -stride : stride});
    }
    view_.emplace(spec, planes_);
  }

  const FrameView& view() const { return view_.value(); }

 private:
  std::deque<GuardedBuffer> memory_;
  std::vector<FrameView::Plane> planes_;
  std::optional<FrameView> view_;
};

struct Result {
  TensorSpec spec;
  std::vector<std::byte> bytes;
};

/// `regions` are for a Plan with a batch size.
Result run_preproc(const preproc::Plan& plan, const FrameView& frame,
                   std::span<const Rect> regions = {}) {
  return {plan.output(), run_guarded(plan, GuardedBuffer::Edge::end,
                                     [&](auto output, auto workspace, ops::Part part) {
                                       if (plan.params().batch_size == 0)
                                         return run(plan, frame, output, workspace, part);
                                       run(plan, frame, regions, output, workspace, part);
                                     })};
}

Result run_preproc(const preproc::Params& params, const FrameView& frame,
                   std::span<const Rect> regions = {}) {
  return run_preproc(preproc::Plan(params), frame, regions);
}

/// For NHWC output.
reference::Deviation measure_deviation(const preproc::Params& params, const Result& result,
                                       std::span<const double> levels) {
  const std::vector<double> values = reference::read_values(result.spec, result.bytes);
  EXPECT(values.size() == levels.size());
  reference::Deviation found;
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i % result.spec.shape[3];
    const double black = reference::normalized(params, 0, channel);
    const double white = reference::normalized(params, 255, channel);
    found.add((values[i] - black) / (white - black) * 255 - levels[i]);
  }
  return found;
}

/// The picture fills the image, or has a border above and below, or loses its sides.
void keep_size(preproc::Params& params, Random& random) {
  const Rect visible = params.input.visible();
  params.input.pixel_aspect_ratio = 1;
  params.crop_fraction.reset();
  params.region.reset();
  const bool is_transposed = reference::is_transposed(params.input);
  const int64_t width = is_transposed ? visible.height : visible.width;
  const int64_t height = is_transposed ? visible.width : visible.height;
  params.width = width;
  params.height = height;
  if (params.resize == Resize::crop) {
    params.width = std::max<int64_t>(width - random.between(0, 9), 1);
  } else if (params.resize != Resize::stretch) {
    params.height = height + random.between(0, 9);
  }
}

/// Over half of all formats are Bayer, which would leave too few cases for the others.
const PixelFormat& pick_format(Random& random) {
  if (random.one_in(12)) return pixel_format(random.pick({"bggr", "gbrg", "grbg", "rggb"}));
  const auto formats = all_pixel_formats();
  for (const bool is_bayer = random.one_in(20);;) {
    const PixelFormat& format = formats[random.between(0, std::ssize(formats) - 1)];
    if (format.is_bayer() == is_bayer) return format;
  }
}

preproc::Params random_params(Random& random) {
  const auto side = [&] {
    return random.pick({random.between(1, 4), random.between(5, 70), random.between(5, 70),
                        random.between(60, 400)});
  };
  preproc::Params params{{&pick_format(random), side(), side()}};
  FrameSpec& frame = params.input;
  if (random.one_in(20)) frame = {frame.format, random.between(1000, 4000), random.between(1, 8)};
  const int64_t min_side = frame.format->is_bayer() ? 2 : 1;
  frame.width = std::max(frame.width, min_side);
  frame.height = std::max(frame.height, min_side);
  if (random.one_in(4)) {
    const int64_t x = random.between(0, frame.width - 1);
    const int64_t y = random.between(0, frame.height - 1);
    frame.crop = {x, y, random.between(1, frame.width - x), random.between(1, frame.height - y)};
  }
  frame.colorimetry = {static_cast<Colorimetry::Matrix>(random.between(0, 4)), random.one_in(2),
                       random.one_in(2), random.one_in(4)};
  frame.pixel_aspect_ratio = random.pick({1.0, 1.0, 1.0, 2.0, 10.0 / 11});
  params.width = std::min<int64_t>(side(), 200);
  params.height = std::min<int64_t>(side(), 50);
  params.resize = static_cast<Resize>(random.between(0, 3));
  if (params.resize == Resize::crop && random.one_in(2)) params.crop_fraction = random.real(0.5, 1);
  params.interpolation =
      static_cast<Interpolation>(random.pick<int64_t>({0, random.between(1, 5)}));
  params.border = random.between(0, 255);
  params.channel_order = random.pick({ChannelOrder::rgb, ChannelOrder::bgr, ChannelOrder::gray});
  if (random.one_in(2)) frame.orientation = static_cast<Orientation>(random.between(1, 7));
  if (reference::is_transposed(frame) && random.one_in(2)) {
    // Tall enough for several strips.
    params.width = std::min<int64_t>(side(), 50);
    params.height = side();
  }
  if (random.one_in(4)) {
    params.border = preproc::default_border;
    params.border_color.resize(params.channel_order == ChannelOrder::gray ? 1
                                                                          : random.pick({1, 3}));
    for (double& level : params.border_color) level = random.real(0, 255);
  }
  if (random.one_in(6) && !frame.format->is_bayer())
    frame.field_order = random.pick({FieldOrder::top_first, FieldOrder::bottom_first});
  if (random.one_in(8)) {
    const Rect visible = frame.visible();
    params.region = {visible.x + random.between(-2, visible.width - 1),
                     visible.y + random.between(-2, visible.height - 1), side() + 2, side() + 2};
  }
  params.output.check_range = false;
  if (random.one_in(8)) {
    frame.width = random.between(60, 200);
    frame.height = random.between(min_side, 50);
    frame.crop = {};
    if (random.one_in(2))
      frame.crop = {3, frame.height / 2, frame.width - 5, (frame.height + 1) / 2};
    keep_size(params, random);
  }
  return params;
}

/// Replaces the size, and may add slices or ROI settings, in batches of 2.
void add_random_geometry(preproc::Params& params, Random& random) {
  params.crop_fraction.reset();
  if (random.one_in(2)) {
    params.width = params.height = std::nullopt;
    params.long_side = random.between(20, 90);
    if (random.one_in(2)) params.short_side = random.between(2, 20);
    if (params.short_side && random.one_in(3)) params.long_side.reset();
  }
  if (random.one_in(2)) params.size_multiple = random.pick({2, 7, 32});
  if (random.one_in(3)) return;
  params.batch_size = 2;
  if (random.one_in(2)) {
    params.slice_size = {random.between(16, 60), random.between(16, 60)};
    params.slice_overlap = random.pick({0.0, 0.2, 0.55});
    params.slice_whole = random.one_in(2);
  } else {
    params.roi_margin = random.pick({0.0, random.real(0, 1)});
    params.roi_square = random.one_in(2);
    params.roi_min_size = random.pick({0, 10});
  }
}

void use_imagenet(preproc::Params& params) {
  params.mean = {0.485, 0.456, 0.406};
  params.std = {0.229, 0.224, 0.225};
  if (params.channel_order == ChannelOrder::gray) params.mean = params.std = {0.4};
}

std::string describe(int seed, const preproc::Params& params) {
  return text::concat("seed ", seed, ", ", params.input.format->name, ' ', params.input.width, 'x',
                      params.input.height, " to ", preproc::Plan(params).output(), " by filter ",
                      static_cast<int>(params.interpolation));
}

}  // namespace

TEST(any_frame_size_and_filter_is_near_the_reference) {
  KernelCoverage coverage(image::get_image_kernels());
  for (int seed = 0; seed < get_case_count(1200); ++seed) {
    Random random(seed);
    preproc::Params params = random_params(random);
    if (random.one_in(30)) {
      params.input = {&pixel_format(random.pick({"RGB", "BGRx"})), random.between(60, 200), 9};
      keep_size(params, random);
    }
    params.output.type = random.pick({Type::float32, Type::int8, Type::uint8});
    if (random.one_in(3)) {
      use_imagenet(params);
      if (params.output.type != Type::float32) {
        params.output.quantization = {.scale = 0.0205,
                                      .zero_point = params.output.type == Type::int8 ? -15 : 113};
        if (params.channel_order == ChannelOrder::gray) params.output.quantization.scale = 0.0115;
      }
    }
    const NoiseFrame frame(params.input, random);
    const auto levels = reference::preproc_levels(params, frame.view());
    coverage.check_case<preproc::Plan>(describe(seed, params), params, [&](const auto& plan) {
      const double worst = measure_deviation(params, run_preproc(plan, frame.view()), levels).worst;
      EXPECT(worst <= 2, worst);
    });
  }
  coverage.expect_complete();
}

TEST(noise_is_within_the_tolerance_at_the_usual_ratios) {
  for (const char* format : {"NV12", "YUY2", "RGB", "GRAY8", "P010_10LE", "grbg"}) {
    for (const int64_t width : {640, 320, 213, 160, 101, 1280}) {
      for (const Type type : {Type::float32, Type::int8}) {
        Random random(width);
        preproc::Params params{{&pixel_format(format), 640, 48, {}, Colorimetry::usual_for(width)},
                               width,
                               24,
                               Resize::stretch};
        params.output.type = type;
        const NoiseFrame frame(params.input, random);
        const auto levels = reference::preproc_levels(params, frame.view());
        for_each_target(describe(0, params), [&] {
          const auto found = measure_deviation(params, run_preproc(params, frame.view()), levels);
          EXPECT(found.is_within_tolerance(), found.worst, ' ', found.mean(), ' ', found.bias());
        });
      }
    }
  }
}

TEST(long_windows_keep_a_flat_image_flat) {
  for (const Interpolation filter :
       {Interpolation::area, Interpolation::antialias, Interpolation::antialias_bicubic}) {
    for (const int64_t side : {4, 5, 6, 11}) {
      preproc::Params params{{&pixel_format("GRAY8"), 127, 127}, side, side};
      params.interpolation = filter;
      params.channel_order = ChannelOrder::gray;
      params.output.type = Type::uint8;
      for_each_target(describe(0, params), [&] {
        const preproc::Plan plan(params);
        for (int level = 0; level < 256; level += 15) {
          const std::vector pixels(127 * 127, std::byte(level));
          const std::array planes{FrameView::Plane{pixels, 127}};
          EXPECT(run_preproc(plan, FrameView(params.input, planes)).bytes ==
                     std::vector(side * side, std::byte(level)),
                 level);
        }
      });
    }
  }
}

TEST(wide_filters_are_within_the_tolerance) {
  using enum Interpolation;
  for (const char* format : {"NV12", "RGB"}) {
    // The narrower sizes have about as many taps as fixed point takes, and then more.
    for (const int64_t width : {1001, 320, 203, 57, 30, 21, 19}) {
      for (const Interpolation filter : {area, bicubic, antialias, antialias_bicubic}) {
        Random random(width);
        preproc::Params params{{&pixel_format(format), 640, 320},
                               width,
                               width < 100 ? width / 2 + 1 : 40,
                               Resize::stretch};
        params.interpolation = filter;
        params.output.type = random.pick({Type::float32, Type::int8});
        const NoiseFrame frame(params.input, random);
        const auto levels = reference::preproc_levels(params, frame.view());
        for_each_target(describe(0, params), [&] {
          const auto found = measure_deviation(params, run_preproc(params, frame.view()), levels);
          EXPECT(found.is_within_tolerance(), found.worst, ' ', found.mean(), ' ', found.bias());
        });
      }
    }
  }
}

// Bicubic overshoots most halfway between the samples of a checkerboard of 2x2 squares.
TEST(overshoot_does_not_wrap_around) {
  for (const char* format : {"Y444", "RGBP"}) {
    for (const double scale : {1.0 / 255, 1.0 / 300, 1.0 / 600, 1.0 / 1000}) {
      preproc::Params params{{&pixel_format(format), 128, 8}, 64, 4, Resize::stretch};
      params.interpolation = Interpolation::bicubic;
      params.input.colorimetry.matrix = Colorimetry::Matrix::bt2020;
      params.output = {
          Type::int8,
          {},
          {.scale = scale, .zero_point = static_cast<int32_t>(std::max(-128.0, -0.13 / scale))}};
      params.output.check_range = false;
      std::vector<std::byte> board(128 * 8);
      for (size_t i = 0; i < board.size(); ++i) board[i] = std::byte((i / 2 + i / 256) % 2 * 255);
      const std::vector<FrameView::Plane> planes(3, {board, 128});
      const FrameView frame(params.input, planes);
      std::vector<double> values = reference::preproc_levels(params, frame);
      for (double& value : values) value /= 255;
      for_each_target(describe(0, params), [&] {
        const auto [spec, bytes] = run_preproc(params, frame);
        const auto expected = reference::read_values(spec, reference::write_values(spec, values));
        const auto actual = reference::read_values(spec, bytes);
        for (size_t i = 0; i < actual.size(); ++i)
          EXPECT(std::abs(actual[i] - expected[i]) <= 2.0 / 255, i);
      });
    }
  }
}

// In float32, that is (pixel / 255 - mean) / std, as torchvision computes it.
TEST(rgb_and_grey_that_are_not_resized_are_exact) {
  for (int seed = 0; seed < get_case_count(300); ++seed) {
    Random random(seed);
    preproc::Params params = random_params(random);
    const PixelFormat& format = *params.input.format;
    if (format.model == PixelFormat::Model::yuv || format.is_bayer()) continue;
    params.border_color.clear();
    params.input.colorimetry = {};
    params.input.field_order = FieldOrder::progressive;
    keep_size(params, random);
    // The border is a level of 255.
    if (format.depth > 8) params.border = 0;
    if (format.model == PixelFormat::Model::rgb)
      params.channel_order = random.pick({ChannelOrder::rgb, ChannelOrder::bgr});
    params.output.type = random.pick({Type::float32, Type::bfloat16, Type::int8, Type::uint8});
    if (random.one_in(2)) {
      use_imagenet(params);
      if (type_info(*params.output.type).is_integer()) params.output.quantization.scale = 0.0187;
    } else if (random.one_in(2) && !type_info(*params.output.type).is_integer()) {
      params.pixel_max = random.real(0.5, 300);
    }
    const NoiseFrame frame(params.input, random);
    const TensorSpec spec = preproc::Plan(params).output();
    const auto white = static_cast<float>((1 << format.depth) - 1);
    const auto divisor = static_cast<float>(white / params.pixel_max.value_or(1));
    std::vector<double> values = reference::preproc_levels(params, frame.view());
    for (size_t i = 0; i < values.size(); ++i) {
      float value = static_cast<float>(std::round(values[i] / 255 * white)) / divisor;
      if (!params.mean.empty()) {
        const size_t channel = i % spec.shape[3];
        value = (value - float(params.mean[channel])) / float(params.std[channel]);
      }
      values[i] = value;
    }
    const auto expected = reference::write_values(spec, values);
    for_each_target(describe(seed, params), [&] {
      expect_equal_tensors(spec, run_preproc(params, frame.view()).bytes, expected);
    });
  }
}

TEST(planes_of_floats_from_packed_pixels_stay_inside_each_row) {
  Random random(1);
  for (const char* format : {"RGB", "BGR", "RGBA", "xBGR"}) {
    for (int64_t width = 63; width < 132; ++width) {
      preproc::Params params{{&pixel_format(format), width, 1}};
      if (width % 2 == 0) use_imagenet(params);
      const NoiseFrame frame(params.input, random);
      const auto [spec, bytes] = run_preproc(params, frame.view());
      params.output.layout = Layout::parse("NCHW");
      const TensorSpec planar = preproc::Plan(params).output();
      const auto order = find_axes("NHWC", planar.layout);
      const auto expected = reference::write_codes(
          planar, reference::transposed(reference::read_codes(spec, bytes), spec.shape, order));
      for_each_target(describe(0, params), [&] {
        expect_equal_tensors(planar, run_preproc(params, frame.view()).bytes, expected);
      });
    }
  }
}

TEST(the_layout_never_changes_the_values) {
  for (int seed = 0; seed < get_case_count(400); ++seed) {
    Random random(seed);
    preproc::Params params = random_params(random);
    params.batch_size = random.pick({0, 0, 3});
    const Type type = random.pick({Type::int8, Type::uint8, Type::bfloat16, Type::float32,
                                   Type::int16, Type::int4, Type::float8e5m2, Type::mxfp6e3m2});
    const bool is_block_scaled = type_info(type).is_block_scaled();
    const NoiseFrame frame(params.input, random);
    const std::array regions{Rect{0, 0, 9, 9}, Rect{1, 0, 100, 50}};
    params.output.type = is_block_scaled ? Type::float32 : type;
    params.pixel_max = 1;
    if (type_info(type).is_integer())
      params.output.quantization = {.scale = 0.004, .zero_point = 2};
    if (type_info(type).is_integer() && random.one_in(2)) {
      const char axis = random.pick({'C', 'C', 'H'});
      const int64_t count = axis == 'H'                                  ? params.height.value()
                            : params.channel_order == ChannelOrder::gray ? 1
                                                                         : 3;
      params.output.quantization = {.channel_axis = text::concat(axis)};
      for (int64_t i = 0; i < count; ++i) {
        params.output.quantization.channel_scales.push_back(random.real(0.004, 0.1));
        params.output.quantization.channel_zero_points.push_back(random.between(0, 7));
      }
    }
    preproc::Params tiled = params;
    tiled.output.type = type;
    tiled.output.layout = is_block_scaled ? Layout::parse(random.pick({"NHWC32c", "NCHW32w"}))
                                          : random.layout("NHWC", type);
    tiled.output.pad_value = random.pick({0.0, 0.5});
    const TensorSpec spec = preproc::Plan(tiled).output();
    if (spec.requirements().bytes > 200'000) continue;
    const auto order = find_axes("NHWC", spec.layout);
    const reference::WriteOptions write_options{.pad_value = tiled.output.pad_value};
    for_each_target(describe(seed, tiled), [&] {
      const auto [dense, bytes] = run_preproc(params, frame.view(), regions);
      const auto expected =
          is_block_scaled
              ? reference::write_values(
                    spec,
                    reference::transposed(reference::read_values(dense, bytes), dense.shape, order),
                    write_options)
              : reference::write_codes(
                    spec,
                    reference::transposed(reference::read_codes(dense, bytes), dense.shape, order),
                    write_options);
      expect_equal_tensors(spec, run_preproc(tiled, frame.view(), regions).bytes, expected);
    });
  }
}

TEST(regions_are_clipped_and_a_short_batch_is_border) {
  for (int seed = 0; seed < get_case_count(200); ++seed) {
    Random random(seed);
    preproc::Params params = random_params(random);
    params.batch_size = 4;
    params.output.type = random.pick({Type::float32, Type::int8});
    const NoiseFrame frame(params.input, random);
    const auto along = [&](int64_t side) { return random.between(-2, side); };
    std::vector<Rect> regions(random.between(1, 4));
    for (Rect& region : regions) {
      region = {along(params.input.width / 2), along(params.input.height / 2),
                along(params.input.width + 9), along(params.input.height + 9)};
    }
    std::vector<double> levels;
    for (size_t i = 0; i < 4; ++i) {
      const auto image =
          reference::preproc_levels(params, frame.view(), i < regions.size() ? regions[i] : Rect{});
      levels.insert(levels.end(), image.begin(), image.end());
    }
    for_each_target(describe(seed, params), [&] {
      const double worst =
          measure_deviation(params, run_preproc(params, frame.view(), regions), levels).worst;
      EXPECT(worst <= 2, worst);
    });
  }
}

TEST(any_combination_of_geometry_settings_matches_the_reference) {
  for (int seed = 0; seed < get_case_count(300); ++seed) {
    Random random(seed);
    preproc::Params params = random_params(random);
    if (params.input.width > 400) continue;
    add_random_geometry(params, random);
    const Rect visible = params.input.visible();
    const Rect source = visible.intersection(params.region.value_or(visible));
    const preproc::Plan plan(params);
    std::vector<Rect> regions{source};
    if (params.slice_size) {
      regions = reference::list_slices(params, source);
      EXPECT(std::ranges::equal(plan.get_slices(), regions), seed);
    }
    const reference::OutputGeometry geometry(params, regions[0]);
    const auto [width, height] = geometry.size;
    EXPECT(plan.output().shape[2] == width && plan.output().shape[1] == height,
           describe(seed, params));
    if (width * height > 20'000) continue;
    if (params.slice_size) {
      regions = {regions[random.between(0, std::ssize(regions) - 1)], regions.back()};
    } else if (params.batch_size > 0) {
      regions.clear();
      while (regions.size() < 2) {
        const Rect roi{source.x + random.between(-3, source.width - 1),
                       source.y + random.between(-3, source.height - 1), random.between(4, 40),
                       random.between(4, 40)};
        const std::optional<Rect> expected = reference::prepare_roi(params, roi);
        EXPECT(plan.prepare_roi(roi) == expected, seed);
        if (expected) regions.push_back(*expected);
      }
    }
    const NoiseFrame frame(params.input, random);
    preproc::Params sized = params;
    sized.width = width;
    sized.height = height;
    std::vector<double> levels;
    for (const Rect& region : regions) {
      const Rect clipped = region.intersection(source);
      const Rect scaled = geometry.compute_scaled_rect(clipped);
      levels.append_range(reference::preproc_levels(sized, frame.view(), clipped, scaled));
      EXPECT(plan.get_content_rect(region) == scaled.intersection({0, 0, width, height}), seed);
      const auto [a, b, c, d, e, f] = plan.matrix(region);
      for (const auto& [u, v] : {std::pair(0, 0), {1, 0}, {0, 1}}) {
        const int64_t x = scaled.x + u * scaled.width;
        const int64_t y = scaled.y + v * scaled.height;
        const Rect upright = reference::get_upright_size(params.input, clipped);
        const Rect corner = reference::map_to_stored(params.input, clipped,
                                                     {u * upright.width, v * upright.height, 0, 0});
        EXPECT(std::hypot(a * x + b * y + c - corner.x, d * x + e * y + f - corner.y) < 1e-6, seed);
      }
    }
    for_each_target(describe(seed, params), [&] {
      const double worst =
          measure_deviation(params, run_preproc(params, frame.view(), regions), levels).worst;
      EXPECT(worst <= 2, worst);
    });
  }
}

TEST(sizes_are_those_of_detr_and_ultralytics) {
  preproc::Params params{
      .input = {&pixel_format("NV12"), 1920, 1080}, .short_side = 800, .long_side = 1333};
  EXPECT(preproc::Plan(params).output().shape == Shape({1, 750, 1333, 3}));
  params = {.input = params.input, .long_side = 640, .size_multiple = 32};
  const preproc::Plan plan(params);
  EXPECT(plan.output().shape == Shape({1, 384, 640, 3}));
  EXPECT(plan.matrix() == preproc::Matrix({3, 0, 0, 0, 3, -36}));
}

TEST(the_widest_regions_fit_the_workspace) {
  for (int seed = 0; seed < get_case_count(40); ++seed) {
    Random random(seed);
    preproc::Params params = random_params(random);
    params.input.width = random.between(300, 1500);
    params.input.height = random.between(2, 12);
    params.input.crop = params.region = {};
    params.height = random.between(1, 12);
    params.interpolation = static_cast<Interpolation>(random.between(2, 5));
    params.batch_size = 1;
    const NoiseFrame frame(params.input, random);
    const std::array regions{params.input.visible()};
    const auto levels = reference::preproc_levels(params, frame.view(), regions[0]);
    for_each_target(describe(seed, params), [&] {
      const double worst =
          measure_deviation(params, run_preproc(params, frame.view(), regions), levels).worst;
      EXPECT(worst <= 2, worst);
    });
  }
}

// Only interleaved codes have kernels that convert the colour before they transpose.
TEST(transposed_yuv_gives_the_same_codes_in_every_layout) {
  for (int seed = 0; seed < get_case_count(80); ++seed) {
    Random random(seed);
    const char* format =
        random.pick({"NV12", "NV21", "I420", "YV12", "YUY2", "UYVY", "NV16", "YVYU", "NV24"});
    preproc::Params params{{&pixel_format(format), random.between(40, 500), random.between(9, 200)},
                           random.between(12, 90),
                           random.between(12, 150),
                           random.pick({Resize::letterbox, Resize::stretch})};
    params.input.orientation = static_cast<Orientation>(random.pick({1, 3, 6, 7}));
    params.interpolation = random.one_in(4) ? Interpolation::nearest : Interpolation::bilinear;
    params.channel_order = random.pick({ChannelOrder::rgb, ChannelOrder::bgr});
    params.batch_size = random.pick({0, 0, 1});
    params.output = {random.pick({Type::int8, Type::uint8}), Layout::parse("NCHW")};
    preproc::Params interleaved = params;
    interleaved.output.layout = Layout::parse(random.pick({"NHWC", "NHWC", "mla:8x12x3"}));
    const NoiseFrame frame(params.input, random);
    const std::array regions{Rect{3, 1, params.input.width - 5, params.input.height - 2}};
    for_each_target(describe(seed, interleaved), [&] {
      const auto read = [&](const preproc::Params& settings) {
        const Result result = run_preproc(settings, frame.view(), regions);
        return reference::read_values(result.spec, result.bytes);
      };
      const std::vector<double> planes = read(params);
      const std::vector<double> pixels = read(interleaved);
      for (size_t i = 0; i < pixels.size(); ++i) {
        EXPECT(pixels[i] == planes[i % 3 * (planes.size() / 3) + i / 3], i);
      }
    });
  }
}

TEST(fused_kernels_have_the_bits_of_the_two_stage_kernels) {
  for (int seed = 0; seed < get_case_count(300); ++seed) {
    Random random(seed);
    const char* format = random.pick(
        {"NV12", "NV12", "NV21", "I420", "YV12", "YUY2", "UYVY", "NV16", "Y444", "YVYU", "NV24"});
    const bool is_wide = random.one_in(30);
    const int64_t width = is_wide
                              ? random.between(630, 700)
                              : random.pick({random.between(1, 150), 32 * random.between(1, 5)});
    const int64_t height = random.between(1, random.pick({20, 20, 70}));
    const int64_t ratio = is_wide ? 1 : random.pick({1, 2, 3, 3, 4, 6, 11});
    preproc::Params params{{&pixel_format(format), width * ratio, height * ratio},
                           width,
                           height + random.between(0, 5)};
    if (random.one_in(3)) params.input.width += random.between(1, 50);
    if (random.one_in(4)) params.resize = Resize::stretch;
    params.input.colorimetry.cosited_x = random.one_in(2);
    if (random.one_in(2)) params.input.orientation = static_cast<Orientation>(random.between(1, 7));
    const bool is_transposed = reference::is_transposed(params.input);
    if (is_transposed) std::swap(params.width, params.height);
    params.batch_size = random.pick({0, 0, 2});
    const std::array regions{Rect{0, 0, params.input.width, params.input.height},
                             Rect{width / 3, height / 3, random.between(1, params.input.width),
                                  random.between(1, params.input.height)}};
    params.interpolation = random.one_in(6) ? Interpolation::nearest : Interpolation::bilinear;
    params.channel_order = random.pick({ChannelOrder::rgb, ChannelOrder::bgr});
    params.output = {random.pick({Type::int8, Type::uint8, Type::float32}),
                     Layout::parse(random.pick({"NHWC", "NCHW", "mla:4x32x3", "mla:7x64x3"}))};
    if (params.output.type == Type::float32 && random.one_in(2)) use_imagenet(params);
    const NoiseFrame frame(params.input, random);
    for_each_target(describe(seed, params), [&] {
      const std::string two_stage =
          text::concat(is_transposed ? "transposed_" : "", "two_tap_to_",
                       params.output.type == Type::float32 ? "float" : "codes");
      simd::force_kernel(two_stage);
      const auto [spec, expected] = run_preproc(params, frame.view(), regions);
      simd::force_kernel({});
      expect_equal_tensors(spec, run_preproc(params, frame.view(), regions).bytes, expected);
    });
  }
}

TEST(parts_do_not_change_the_result) {
  Random random(1);
  preproc::Params params{{&pixel_format("NV12"), 500, 301}, 1000, 900};
  const NoiseFrame frame(params.input, random);
  const std::array regions{Rect{3, 5, 99, 70}, Rect{0, 0, 500, 301}};
  for (const Interpolation interpolation : {Interpolation::bilinear, Interpolation::bicubic}) {
    for (const auto& [batch_size, orientation] : {std::pair(0, Orientation::identity),
                                                  {3, Orientation::identity},
                                                  {0, Orientation::rotate_90},
                                                  {0, Orientation::rotate_180}}) {
      params.input.orientation = orientation;
      params.interpolation = interpolation;
      params.batch_size = batch_size;
      for (const char* layout : {"NCH16hW", "NHWC"}) {
        params.output = {Type::int8, Layout::parse(layout)};
        preproc::Params shared = params;
        shared.max_parts = 3;
        EXPECT(preproc::Plan(shared).parts() == 3);
        EXPECT(run_preproc(shared, frame.view(), regions).bytes ==
               run_preproc(params, frame.view(), regions).bytes);
      }
    }
  }
}

TEST(matrix_maps_to_frame_coordinates) {
  preproc::Params params{{&pixel_format("NV12"), 1920, 1080}, 640, 640};
  EXPECT(preproc::Plan(params).matrix() == preproc::Matrix({3, 0, 0, 0, 3, -420}));
  EXPECT(preproc::Plan(params).matrix({1600, 100, 900, 320}) ==
         preproc::Matrix({0.5, 0, 1600, 0, 0.5, 100}));
  // torchvision: 500x375 becomes 341x256, and is cut at 58 (from 58.5) and 16.
  params = {{&pixel_format("RGB"), 500, 375}, 224, 224, Resize::crop, 0.875};
  const preproc::Matrix matrix = preproc::Plan(params).matrix();
  EXPECT(matrix[0] == 500.0 / 341 && matrix[2] == 58 * matrix[0] && matrix[5] == 16 * 375.0 / 256);
}

TEST(matrix_maps_each_rotated_pixel_to_its_source) {
  Random random(1);
  for (int orientation = 0; orientation < 8; ++orientation) {
    // The region is not resized, and has more border on one side than on the other.
    preproc::Params params{{&pixel_format("GRAY8"), 20, 16}, 12, 12};
    params.input.orientation = static_cast<Orientation>(orientation);
    params.region = {3, 4, 12, 7};
    params.channel_order = ChannelOrder::gray;
    params.output.type = Type::uint8;
    const NoiseFrame frame(params.input, random);
    const preproc::Plan plan(params);
    const auto [a, b, c, d, e, f] = plan.matrix();
    const Rect content = plan.get_content_rect(params.input.visible());
    EXPECT(content ==
           (reference::is_transposed(params.input) ? Rect{2, 0, 7, 12} : Rect{0, 2, 12, 7}));
    const std::vector<std::byte> bytes = run_preproc(params, frame.view()).bytes;
    for (int64_t y = content.y; y < content.y + content.height; ++y) {
      for (int64_t x = content.x; x < content.x + content.width; ++x) {
        const auto source_x = static_cast<int64_t>(a * (x + 0.5) + b * (y + 0.5) + c);
        const auto source_y = static_cast<int64_t>(d * (x + 0.5) + e * (y + 0.5) + f);
        EXPECT(bytes[y * 12 + x] == frame.view().row(0, source_y)[source_x], orientation, ' ', x,
               ',', y);
      }
    }
  }
}

TEST(unset_colorimetry_follows_the_height) {
  Random random(1);
  preproc::Params params{{&pixel_format("NV12")}, 16, 16};
  // The default must not depend on the order in which the fields are set.
  params.input.width = 64;
  params.input.height = 1080;
  const NoiseFrame frame(params.input, random);
  preproc::Params stated = params;
  stated.input.colorimetry = {Colorimetry::Matrix::bt709, false, true, false};
  EXPECT(run_preproc(params, frame.view()).bytes == run_preproc(stated, frame.view()).bytes);
}

TEST(unset_sides_add_no_border) {
  for (int seed = 0; seed < get_case_count(300); ++seed) {
    Random random(seed);
    preproc::Params params = random_params(random);
    if (params.input.width > 400) continue;
    if (random.one_in(2)) params.width.reset();
    if (params.width || random.one_in(2)) params.height.reset();
    if (params.input.visible().height < 5 || params.input.visible().width < 5 || params.region)
      continue;
    const preproc::Plan plan(params);
    const Shape& shape = plan.output().shape;
    EXPECT(plan.get_content_rect(params.input.visible()) == Rect(0, 0, shape[2], shape[1]), seed);
  }
}

TEST(rejects_a_wrong_normalization) {
  const auto plan = [](auto change) {
    preproc::Params params{{&pixel_format("NV12"), 64, 48}};
    change(params);
    return [=] { preproc::Plan{params}; };
  };
  expect_error("pixel-max=255", plan([](auto& p) { p.mean = p.std = {127.5}; }));
  expect_error("mean=0.5 std=0.5", plan([](auto& p) {
                 p.output = {Type::uint8, {}, {.scale = 0.0078125, .zero_point = 128}};
               }));
  expect_error("pixel-max=255", plan([](auto& p) { p.output = {Type::uint8, {}, {.scale = 1}}; }));
  expect_error("set scale", plan([](auto& p) { p.mean = {0.5}, p.output.type = Type::int8; }));
  expect_error("std 0", plan([](auto& p) { p.std = {0}; }));
  expect_error("2 values", plan([](auto& p) { p.mean = {0, 5}; }));
  expect_error("width 16385", plan([](auto& p) { p.width = 16385; }));
  expect_error("2 GiB", plan([](auto& p) { p.batch_size = 1 << 20; }));
}
