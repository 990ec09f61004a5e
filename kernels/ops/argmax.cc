#include "tessera/ops/argmax.h"

#include <cfloat>
#include <cstring>

#include "tessera/detection/argmax_block.h"
#include "tessera/detection/head_reader.h"
#include "tessera/ops/plan_impl.h"
#include "tessera/tensor/arena.h"

namespace tessera::ops::argmax {
namespace {

using transfer::IndexRange;
using transfer::MatrixReader;

constexpr int64_t max_class_count = 65536;

struct Impl : PlanImpl {
  std::optional<MatrixReader> reader;
  /// Whether the stored bytes are compared. Otherwise float32 values are.
  bool compares_codes = false;
  simd::CodeMicrokernels microkernels{};
  /// What a class must exceed at first, as ArgmaxState stores it.
  float initial_maximum = -INFINITY;
  /// The class of the first channel.
  int first_class = 0;
  /// The pixels of one ArgmaxState.
  int64_t band_size = 0;
};

/// One letter for each axis.
std::string find_axis_names(const Params& params) {
  const TensorSpec& spec = params.input;
  const size_t rank = spec.shape.rank();
  if (!spec.layout.axes().empty()) return spec.axis_names();
  if (rank < 2 || spec.shape.least_rank() > 4)
    throw_error("argmax reads an image of scores, as in 1x21x513x513, but the input is ", spec);
  if (rank == 2) return "HW";
  // One image's scores, or a batch of one channel.
  if (rank == 3 && spec.shape[0] == 1) return "NHW";
  const auto get_rank = [&](bool is_channels_first) {
    const int64_t channels = spec.shape[rank - (is_channels_first ? 3 : 1)];
    const int64_t height = spec.shape[rank - (is_channels_first ? 2 : 3)];
    const int64_t width = spec.shape[rank - (is_channels_first ? 1 : 2)];
    const auto [input_width, input_height] = params.input_size.value_or(ImageSize{1, 1});
    // Each side of the scores may be rounded.
    const bool has_aspect_ratio =
        std::abs(width * input_height - height * input_width) < std::max(input_width, input_height);
    return std::tuple(std::max<int64_t>(channels, 2) == params.labels.get_class_count(),
                      has_aspect_ratio, 2 * channels <= std::min(width, height));
  };
  const bool is_cube = spec.shape[rank - 1] == spec.shape[rank - 3];
  if (get_rank(true) == get_rank(false) && !(is_cube && spec.shape[rank - 1] == 1))
    throw_error("the input ", spec, " could be NCHW or NHWC; set input-layout");
  const std::string names =
      std::string(rank, '?') + (get_rank(true) > get_rank(false) ? "NCHW" : "NHWC");
  return names.substr(names.size() - rank);
}

/// With one channel, class 1 must exceed the threshold.
void set_threshold(const TensorSpec& spec, float threshold, Impl& impl) {
  detection::check_real_values(spec);
  impl.first_class = 1;
  impl.initial_maximum = threshold;
  if (!impl.compares_codes) return;
  const auto lowest = static_cast<int>(type_info(spec.type).lowest);
  int count = 0;
  while (count < 256 && static_cast<float>(lowest + count - spec.quantization.zero_point(0)) *
                                spec.quantization.scale(0) <=
                            threshold) {
    ++count;
  }
  impl.compares_codes = count > 0;
  if (count > 0) impl.initial_maximum = static_cast<float>(count - 129);
}

template <typename Class>
void store_classes(const int32_t* __restrict classes, int64_t count, std::byte* __restrict output) {
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const auto value = static_cast<Class>(classes[pixel]);
    std::memcpy(output + pixel * sizeof(Class), &value, sizeof(Class));
  }
}

void write_band(const Impl& impl, const std::byte* tensor, IndexRange pixels, Arena arena,
                TensorView output) {
  const int64_t element_bytes = impl.compares_codes ? 1 : 4;
  const int64_t state_size = impl.band_size + simd::vector_slack;
  const simd::ArgmaxState state{arena.allocate<std::byte>(state_size * element_bytes),
                                arena.allocate<std::byte>(state_size * element_bytes)};
  const int64_t used_size = pixels.count + simd::vector_slack;
  std::memset(state.classes, 0, used_size * element_bytes);
  if (impl.compares_codes) {
    std::memset(state.maxima, static_cast<int>(impl.initial_maximum), used_size);
  } else {
    std::fill_n(reinterpret_cast<float*>(state.maxima), used_size, impl.initial_maximum);
  }
  impl.reader->for_each_block(
      tensor, pixels, {0, impl.reader->get_column_count()}, impl.compares_codes,
      arena.allocate<float>(MatrixReader::scratch_size), [&](const MatrixReader::Block& block) {
        const int64_t offset = (block.rows.first - pixels.first) * element_bytes;
        detection::update_argmax(impl.microkernels, block,
                                 impl.first_class + static_cast<int>(block.columns.first),
                                 {state.maxima + offset, state.classes + offset});
      });
  const auto* const classes = reinterpret_cast<const int32_t*>(state.classes);
  if (impl.compares_codes) {
    std::memcpy(output.data() + pixels.first, state.classes, pixels.count);
  } else if (output.spec().type == Type::uint8) {
    store_classes<uint8_t>(classes, pixels.count, output.data() + pixels.first);
  } else {
    store_classes<uint16_t>(classes, pixels.count, output.data() + 2 * pixels.first);
  }
}

}  // namespace

void validate_settings(const Params& params) {
  params.labels.validate_offset();
  if (!(std::abs(params.threshold) <= FLT_MAX))
    throw_error("threshold ", params.threshold, " must be finite in float32");
  detection::validate_input_size(params.input_size);
}

Plan::Plan(Params params) : BasicPlan(std::move(params)) {
  const transfer::DefaultFloatEnvironment environment;
  const Params& settings = this->params();
  validate_settings(settings);
  add_input(settings.input);
  const TensorSpec& spec = input();
  const std::string names = find_axis_names(settings);
  const auto get_extent = [&](char name) {
    const size_t axis = names.find(name);
    return axis < spec.shape.rank() ? spec.shape[axis] : 1;
  };
  const int64_t class_count = get_extent('C');
  const Shape shape{get_extent('N'), get_extent('H'), get_extent('W')};
  if (shape.elements() * class_count != spec.shape.elements())
    throw_error("argmax reads the axes N, C, H and W, but the input is ", spec);
  if (class_count > max_class_count)
    throw_error(class_count, " classes are past the limit of ", max_class_count);
  settings.labels.check_class_count(std::max<int64_t>(class_count, 2));
  add_output({.shape = shape,
              .type = class_count > 256 ? Type::uint16 : Type::uint8,
              .layout = Layout::parse("NHW"),
              .name = "classes"});

  std::vector<size_t> row_axes;
  for (const char name : {'N', 'H', 'W'}) {
    if (names.contains(name)) row_axes.push_back(names.find(name));
  }
  auto impl = std::make_shared<Impl>();
  const MatrixReader& reader = impl->reader.emplace(
      spec, names.contains('C') ? std::optional(names.find('C')) : std::nullopt, impl->hardware,
      row_axes);
  impl->compares_codes =
      reader.has_ordered_bytes() && reader.has_unit_strides() && class_count <= 256;
  if (impl->compares_codes) impl->initial_maximum = -128;
  if (class_count == 1) set_threshold(spec, static_cast<float>(settings.threshold), *impl);
  impl->microkernels =
      simd::get_code_microkernels(impl->compares_codes ? spec.type : Type::float32, impl->hardware);
  // Each plane is read in runs of this size, and the hardware prefetches long runs best.
  const int64_t state_bytes = impl->hardware.l2_block_bytes / 8;
  impl->band_size = state_bytes / (impl->compares_codes ? 1 : 4);
  impl->kernel_names = {impl->compares_codes ? "compare_codes" : "compare_values"};
  impl->element_count = spec.shape.elements();
  impl->cost = input_requirements().bytes + output_requirements().bytes;
  impl->workspace_bytes = 2 * Arena::get_bytes<std::byte>(state_bytes + 4 * simd::vector_slack) +
                          Arena::get_bytes<float>(MatrixReader::scratch_size);
  set_impl(std::move(impl), settings.max_parts);
}

void run(const Plan& plan, ConstTensorView input, TensorView output, std::span<std::byte> workspace,
         Part part) {
  check_views(plan, input, output);
  const Arena arena(check_workspace(plan, workspace, part));
  const transfer::DefaultFloatEnvironment environment;
  const auto& impl = PlanImpl::get<Impl>(plan);
  const int64_t pixel_count = impl.reader->get_row_count();
  const int64_t end = part.end(pixel_count);
  for (int64_t first = part.begin(pixel_count); first < end; first += impl.band_size)
    write_band(impl, input.data(), {first, std::min(impl.band_size, end - first)}, arena, output);
}

}  // namespace tessera::ops::argmax
