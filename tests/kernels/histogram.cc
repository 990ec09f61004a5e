// The histogram against a reference written from numpy.histogram's definition.
#include "tessera/ops/histogram.h"

#include <cmath>
#include <cstring>
#include <random>

#include "cases.h"
#include "support/reference_frame.h"
#include "tessera/ops/sample_counter.h"

using namespace tessera;
using namespace ops::histogram;
using test::expect_error;
using test::GuardedBuffer;

namespace {

std::mt19937 generator(3);
int64_t between(int64_t minimum, int64_t maximum) {
  return minimum + generator() % (maximum - minimum + 1);
}

template <typename T>
double read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof(value));
  return value;
}

double read(Type type, const std::byte* at) {
  if (type == Type::int8) return read<int8_t>(at);
  if (type == Type::uint8) return read<uint8_t>(at);
  if (type == Type::int16) return read<int16_t>(at);
  return type == Type::uint16 ? read<uint16_t>(at) : read<float>(at);
}

class Reference {
 public:
  explicit Reference(const Plan& plan)
      : counts(plan.output().shape.elements()),
        outliers(counts.size() / plan.params().bins),
        grid_(plan.params().grid),
        channel_count_(plan.output().shape[1]) {
    const auto [low, high] = plan.range();
    const int64_t bins = plan.params().bins;
    for (int64_t bin = 0; bin <= bins; ++bin) {
      const volatile double distance = bin * ((high - low) / bins);  // Never fused.
      const double edge = bin == bins ? high : distance + low;
      edges.push_back(plan.input().type == Type::float32 ? static_cast<float>(edge) : edge);
    }
  }

  /// Counts pixel (x, y) in its cell, if it is within `area`.
  void add_pixel(const Rect& area, int64_t image, int64_t channel, int64_t x, int64_t y,
                 double value) {
    if (area.intersection({x, y, 1, 1}).empty()) return;
    const auto find_cell = [](int64_t offset, int64_t size, int64_t count) {
      int64_t cell = count - 1;
      while (cell * size / count > offset) --cell;
      return cell;
    };
    const int64_t row = image * grid_.height + find_cell(y - area.y, area.height, grid_.height);
    add((row * grid_.width + find_cell(x - area.x, area.width, grid_.width)) * channel_count_ +
            channel,
        value);
  }

  void add(int64_t plane, double value) {
    outliers.at(plane).below += value < edges.front();
    outliers.at(plane).above += value > edges.back();
    if (!(value >= edges.front() && value <= edges.back())) return;
    const auto bin = std::upper_bound(edges.begin(), edges.end() - 1, value) - edges.begin() - 1;
    ++counts.at(plane * (edges.size() - 1) + bin);
  }

  std::vector<double> edges;
  std::vector<int32_t> counts;
  std::vector<Outliers> outliers;

 private:
  ImageSize grid_;
  int64_t channel_count_;
};

using CountResult = std::pair<std::vector<int32_t>, std::vector<Outliers>>;

template <typename... Input>
CountResult run_histogram(const Plan& plan, const Input&... input) {
  const GuardedBuffer output(plan.output_requirements().bytes);
  const GuardedBuffer workspace(plan.workspace_requirements().bytes);
  const TensorView view(plan.output(), output.bytes());
  const int parts = plan.parts();
  for (int index = parts; index-- > 0;)
    run(plan, input..., view, workspace.bytes(), {index, parts});
  finish(plan, view, workspace.bytes(), parts);
  std::vector<int32_t> counts(plan.output().shape.elements());
  std::memcpy(counts.data(), view.data(), view.bytes().size());
  return {counts, {std::from_range, get_outliers(plan, workspace.bytes())}};
}

test::KernelCoverage& get_coverage() {
  static test::KernelCoverage coverage(get_count_kernels());
  return coverage;
}

template <typename... Input>
void expect_on_every_target(Params params, const Reference& expected, const Input&... input) {
  params.counts_outliers = true;
  get_coverage().check_case<Plan>(
      text::concat(params.bins, " bins"), params, [&](const Plan& plan) {
        EXPECT(plan.workspace_requirements().bytes / plan.parts() < 1 << 20);
        EXPECT(run_histogram(plan, input...) == CountResult(expected.counts, expected.outliers),
               plan.input(), " from ", plan.range()[0], " to ", plan.range()[1]);
      });
}

/// Noise, a flat picture, or something between.
void fill(std::span<std::byte> bytes) {
  const int64_t spread = std::array{1, 2, 7, 20, 256, 256}[between(0, 5)];
  const int64_t base = between(0, 256 - spread);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(base + generator() % spread);
}

void randomize_bins(Params& params) {
  const auto [low, high] = Plan(params).range();
  params.bins = std::array{256, 256, 1, 7, 100, 1000, 5000, 65536}[between(0, 7)];
  params.max_parts = between(1, 4);
  if (between(0, 1) == 0) return;
  const double unit = (high - low) / std::array{256, 100, 70}[between(0, 2)];
  params.range = {low + unit * between(-10, 30), high - unit * between(-10, 30)};
}

/// Sets a region and a grid for half of the cases. Returns the part of `image` that is counted.
Rect randomize_cells(Params& params, const Rect& image) {
  if (between(0, 1) == 0) return image;
  if (between(0, 1) == 0) {
    params.region = {image.x + between(-2, image.width / 2),
                     image.y + between(-2, image.height / 2), between(3, image.width + 3),
                     between(3, image.height + 3)};
  }
  const Rect area = image.intersection(params.region.value_or(image));
  if (params.bins <= 1000)
    params.grid = {between(1, std::min<int64_t>(area.width, 4)),
                   between(1, std::min<int64_t>(area.height, 3))};
  return area;
}

GuardedBuffer::Edge pick_edge() { return static_cast<GuardedBuffer::Edge>(between(0, 1)); }

void check_frame(const FrameSpec& frame) {
  Params params{frame};
  randomize_bins(params);
  const Rect area = randomize_cells(params, frame.visible());
  std::vector<std::unique_ptr<GuardedBuffer>> memories;
  std::vector<FrameView::Plane> planes;
  for (int plane = 0; plane < frame.format->plane_count(); ++plane) {
    const int64_t stride = frame.row_bytes(plane) + std::max<int64_t>(between(-9, 9), 0);
    memories.push_back(std::make_unique<GuardedBuffer>(
        stride * (frame.rows(plane) - 1) + frame.row_bytes(plane), pick_edge()));
    fill(memories.back()->bytes());
    planes.push_back({memories.back()->bytes(), between(0, 7) == 0 ? -stride : stride});
  }
  const FrameView view(frame, planes);
  const Plan plan(params);
  const int depth = frame.format->depth;
  EXPECT(plan.pixels_per_image() == area.width * area.height);
  EXPECT((params.range || plan.range() == std::array<double, 2>{0, std::exp2(depth)}));
  Reference expected(plan);
  const PixelFormat& format = *frame.format;
  const int64_t channels = format.model == PixelFormat::Model::rgb ? 3 : 1;
  for (const Index& at : IndexEnumerator({channels, frame.height, frame.width})) {
    const int64_t x = at[2];
    const int64_t y = at[1];
    const auto component = format.is_bayer() ? PixelFormat::Component{0, 0, format.sample_bytes()}
                                             : format.components[at[0]];
    const int64_t channel =
        format.is_bayer() ? std::string_view("rgb").find(format.name[y % 2 * 2 + x % 2]) : at[0];
    expected.add_pixel(area, 0, channel, x, y,
                       reference::read_sample(format, view.row(component.plane, y) +
                                                          component.offset + x * component.step));
  }
  expect_on_every_target(params, expected, view);
}

}  // namespace

TEST(frames_in_every_format_match_the_reference) {
  for (const PixelFormat& format : all_pixel_formats()) {
    for (int round = 0; round < (format.is_bayer() ? 2 : 6); ++round) {
      const int64_t min_side = format.is_bayer() ? 2 : 1;
      FrameSpec frame{&format, between(min_side, round == 0 ? 3 : 400), between(min_side, 50)};
      if (round % 2 == 1) {
        const int64_t x = between(0, frame.width - 1) / 2;
        const int64_t y = between(0, frame.height - 1) / 2;
        frame.crop = {x, y, between(1, frame.width - x), between(1, frame.height - y)};
      }
      check_frame(frame);
    }
  }
  get_coverage().expect_complete();
}

TEST(large_frames_are_split_into_parts) {
  for (const char* name : {"NV12", "BGR", "GRAY16_LE", "gbrg"}) {
    const FrameSpec frame{&pixel_format(name), 1501, 777};
    EXPECT(Plan({.input = frame, .max_parts = 2}).parts() == 2);
    for (int round = 0; round < 2; ++round) check_frame(frame);
  }
}

TEST(tensors_match_the_reference_at_and_beside_every_edge) {
  constexpr std::array types{Type::int8, Type::uint8, Type::int16, Type::uint16, Type::float32};
  for (int round = 0; round < 150; ++round) {
    const std::string axes = std::array{"NHWC", "NCHW", "HCWN", "HW", "NDHWC"}[between(0, 4)];
    std::vector<int64_t> extents;
    for (const char axis : axes)
      extents.push_back(between(1, axis == 'H' || axis == 'W' ? 80 : axis == 'C' ? 6 : 2));
    TensorSpec spec{Shape(extents), types[round % types.size()], Layout::parse(axes)};
    if (round % 3 == 0) {
      ++extents[between(0, std::ssize(extents) - 1)];
      spec.strides = TensorSpec{Shape(extents), spec.type}.byte_strides();
    }
    Params params{spec};
    randomize_bins(params);
    const Plan plan(params);
    Reference expected(plan);
    const GuardedBuffer input(spec.requirements().bytes, pick_edge());
    fill(input.bytes());
    const Strides strides = spec.byte_strides();
    const auto along = [&](const Index& index, char axis) {
      return axes.find(axis) == std::string::npos ? 0 : index[axes.find(axis)];
    };
    for (const Index& index : IndexEnumerator(spec.shape)) {
      std::byte* at = input.bytes().data();
      for (size_t axis = 0; axis < axes.size(); ++axis) at += index[axis] * strides.bytes[axis];
      if (spec.type == Type::float32 && between(0, 9) > 0) {
        const float edge = expected.edges[between(0, params.bins)];
        const float value = std::array{edge,
                                       std::nextafter(edge, 9.0F),
                                       std::nextafter(edge, -9.0F),
                                       edge * 0.9F,
                                       NAN,
                                       INFINITY,
                                       -0.0F}[between(0, 6)];
        std::memcpy(at, &value, sizeof(value));
      }
      expected.add(along(index, 'N') * plan.output().shape[1] + along(index, 'C'),
                   read(spec.type, at));
    }
    expect_on_every_target(params, expected, ConstTensorView(spec, input.bytes()));
  }
}

TEST(tensors_in_any_layout_match_the_reference) {
  for (int seed = 0; seed < test::get_case_count(300); ++seed) {
    test::Random random(seed);
    TensorSpec spec{
        random.shape(4, random.pick({300, 20000})),
        random.pick({Type::int8, Type::uint8, Type::int16, Type::uint16, Type::float32})};
    spec.layout = random.layout("NHWC", spec.type);
    if (spec.layout.axes().empty() || spec.requirements().bytes > 300'000) continue;
    Params params{spec, random.pick({256, 7, 1000})};
    const auto get_axis = [&](char name) { return spec.layout.axes().find(name); };
    const Rect image{0, 0, spec.shape[get_axis('W')], spec.shape[get_axis('H')]};
    const Rect area = randomize_cells(params, image);
    if (spec.shape[get_axis('N')] * spec.shape[get_axis('C')] > 100) params.grid = {1, 1};
    std::vector<Rect> contents(spec.shape[get_axis('N')], image);
    if (random.one_in(2)) {
      contents.resize(random.between(0, std::ssize(contents) + 1));
      for (Rect& content : contents)
        content = {random.between(-1, 2), random.between(-1, 2), random.between(0, image.width),
                   image.height};
    }
    const Plan plan(params);
    // The padding is noise too, and must not be counted.
    const GuardedBuffer input(spec.requirements().bytes, pick_edge());
    fill(input.bytes());
    const std::vector<uint64_t> codes = reference::read_codes(spec, input.bytes());
    Reference expected(plan);
    for (size_t i = 0; const Index& index : IndexEnumerator(spec.shape)) {
      const int64_t entry = index[get_axis('N')];
      expected.add_pixel(entry < std::ssize(contents) ? area.intersection(contents[entry]) : Rect{},
                         entry, index[get_axis('C')], index[get_axis('W')], index[get_axis('H')],
                         reference::decode(codes[i++], spec.type));
    }
    expect_on_every_target(params, expected, ConstTensorView(spec, input.bytes()), contents);
  }
}

TEST(the_last_bin_includes_its_upper_edge) {
  const std::array<float, 6> values{0, 0.25, 0.5, 1, 1.5, NAN};
  const TensorSpec spec{{6, 1}};
  const Plan plan({.input = spec, .bins = 2, .counts_outliers = true});
  EXPECT(plan.output().shape == Shape({1, 1, 2}));
  EXPECT((run_histogram(plan, ConstTensorView(spec, std::as_bytes(std::span(values)))) ==
          CountResult{{2, 2}, {{.above = 1}}}));
}

TEST(rejects_invalid_settings) {
  const TensorSpec spec{{4, 4, 3}};
  expect_error("bins=0", [&] { Plan({spec, 0}); });
  expect_error("bins=65537", [&] { Plan({spec, 65537}); });
  expect_error("range=2,1", [&] { Plan({spec, 8, {{2, 1}}}); });
  expect_error("range=0,nan", [&] { Plan({spec, 8, {{0, NAN}}}); });
  expect_error("range=-inf,0", [&] { Plan({spec, 8, {{-INFINITY, 0}}}); });
  expect_error("too narrow", [&] { Plan({spec, 1000, {{1e6, 1e6 + 1}}}); });
  expect_error("grid 5x1 is finer", [&] { Plan({.input = spec, .grid = {5, 1}}); });
  expect_error("grid 0x1", [&] { Plan({.input = spec, .grid = {0, 1}}); });
  expect_error("65536 cells", [&] { Plan({.input = spec, .grid = {300, 300}}); });
  expect_error("region 1x1 at 4,0 is outside",
               [&] { Plan({.input = spec, .region = Rect{4, 0, 1, 1}}); });
  expect_error("grid needs the axes", [] { Plan({.input = TensorSpec{{9}}, .grid = {3, 1}}); });
  expect_error("not int32", [] { Plan({TensorSpec{{4}, Type::int32}}); });

  expect_error("2 GiB",
               [] { Plan({TensorSpec{{1, 1 << 20}, Type::int8, Layout::parse("NC")}, 65536}); });
}
