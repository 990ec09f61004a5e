#include "tessera/ops/topk.h"

#include <bit>
#include <cfloat>
#include <cstring>

#include "tessera/detection/head_reader.h"
#include "tessera/ops/plan_impl.h"
#include "tessera/tensor/arena.h"

namespace tessera::ops::topk {
namespace {

struct Impl : PlanImpl {
  std::optional<transfer::MatrixReader> reader;
  simd::FloatMicrokernels microkernels = simd::get_float_microkernels(hardware);
  simd::CodeMicrokernels code_microkernels = simd::get_code_microkernels(Type::float32, hardware);
  float tolerance = 0;
};

/// The best classes so far, in a heap whose top is the worst of them.
struct Selection {
  const float* values;
  int32_t* classes;
  int64_t capacity;
  int64_t size = 0;
  int64_t first_class = 0;

  auto get_order() const noexcept {
    return [values = values](int32_t a, int32_t b) {
      return values[a] > values[b] || (values[a] == values[b] && a < b);
    };
  }

  void add_hits(int64_t position, uint64_t bits) noexcept {
    for (; bits != 0; bits &= bits - 1) {
      const auto class_id = static_cast<int32_t>(first_class + position + std::countr_zero(bits));
      if (size == capacity) {
        if (!(values[class_id] > values[classes[0]])) continue;
        std::pop_heap(classes, classes + size--, get_order());
      }
      classes[size++] = class_id;
      std::push_heap(classes, classes + size, get_order());
    }
  }
};

/// Returns the count of `classes`, which are best first.
int64_t select_classes(const Impl& impl, const float* values, int64_t class_count,
                       std::span<int32_t> classes) {
  Selection selection{values, classes.data(), std::ssize(classes)};
  const auto add_hits = [](void* context, size_t, int64_t, int64_t position, uint64_t bits) {
    static_cast<Selection*>(context)->add_hits(position, bits);
  };
  const auto memory = std::as_bytes(std::span(values, class_count + simd::vector_slack));
  // Each chunk doubles the values seen, so about k of them pass the bound so far.
  for (int64_t first = 0, end = 32; first < class_count; first = end, end *= 2) {
    selection.first_class = first;
    const float minimum = selection.size == selection.capacity
                              ? std::nextafter(values[classes[0]], INFINITY)
                              : -FLT_MAX;
    const simd::ScanRegion region{first * 4, 1, std::min(end, class_count) - first, 0};
    impl.code_microkernels.find_at_least(memory, {&region, 1}, minimum, {add_hits, &selection});
  }
  std::sort_heap(classes.data(), classes.data() + selection.size, selection.get_order());
  return selection.size;
}

size_t find_class_axis(const TensorSpec& spec) {
  const size_t rank = spec.shape.rank();
  const size_t named_batch_axis =
      spec.layout.axes().contains('N') ? spec.axis_names().find('N') : 0;
  const size_t batch_axis = rank > 1 ? named_batch_axis : rank;
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (spec.shape[axis] > 1 && axis != batch_axis) axes.push_back(axis);
  }
  if (axes.size() > 1 || rank == 0)
    throw_error("topk reads one score for each class, as in 1x1000, but the input is ", spec);
  return !axes.empty() ? axes[0] : batch_axis == rank - 1 ? 0 : rank - 1;
}

}  // namespace

void validate_settings(const Params& params) {
  params.labels.validate_offset();
  if (params.k < 1) throw_error("k is ", params.k, ", but must be 1 or more");
}

Plan::Plan(Params params) : BasicPlan(std::move(params)) {
  const Params& settings = this->params();
  validate_settings(settings);
  add_input(settings.input);
  auto impl = std::make_shared<Impl>();
  const size_t class_axis = find_class_axis(input());
  detection::check_real_values(input());
  const auto& reader = impl->reader.emplace(input(), class_axis, impl->hardware);
  const int64_t class_count = reader.get_column_count();
  if (class_count > 1 << 24) throw_error(class_count, " classes are past the limit of ", 1 << 24);
  settings.labels.check_class_count(class_count);
  const Shape shape{reader.get_row_count(), std::min(settings.k, class_count)};
  add_output({.shape = shape, .type = Type::int32, .name = "classes"});
  add_output({.shape = shape, .name = "scores"});
  impl->tolerance = detection::get_probability_tolerance(input());
  impl->kernel_names = {"select_by_rising_bound"};
  impl->element_count = input().shape.elements();
  impl->cost = 16 * impl->element_count;
  impl->max_parts = static_cast<int>(std::min<int64_t>(shape[0], INT32_MAX));
  impl->workspace_bytes = Arena::get_bytes<float>(class_count + simd::vector_slack) +
                          Arena::get_bytes<int32_t>(shape[1]);
  set_impl(std::move(impl), settings.max_parts);
}

void run(const Plan& plan, ConstTensorView input, std::span<const TensorView> outputs,
         std::span<std::byte> workspace, Part part) {
  check_all_views(plan, {&input, 1}, outputs);
  Arena arena(check_workspace(plan, workspace, part));
  const transfer::DefaultFloatEnvironment environment;
  const auto& impl = PlanImpl::get<Impl>(plan);
  const int64_t class_count = impl.reader->get_column_count();
  const int64_t k = plan.output().shape[1];
  auto* const values = arena.allocate<float>(class_count + simd::vector_slack);
  const std::span classes(arena.allocate<int32_t>(k), k);
  for (int64_t image = part.index; image < plan.output().shape[0]; image += part.count) {
    impl.reader->read_row(input.data(), image, {0, class_count}, values);
    const simd::ValueRange range = impl.microkernels.sanitize_values(values, class_count);
    const int64_t count = select_classes(impl, values, class_count, classes);
    ScoreKind kind = plan.params().scores;
    if (kind == ScoreKind::automatic) {
      const bool is_in_range =
          range.minimum >= -impl.tolerance && range.maximum <= 1 + impl.tolerance;
      // The softmax of one logit is always 1.
      kind = is_in_range       ? ScoreKind::probabilities
             : class_count > 1 ? ScoreKind::logits
                               : ScoreKind::sigmoid;
    }
    const float sum = kind == ScoreKind::logits && count > 0
                          ? impl.microkernels.sum_exponentials(values, class_count, range.maximum)
                          : 1;
    for (int64_t rank = 0; rank < k; ++rank) {
      const int32_t class_id = rank < count ? classes[rank] : -1;
      float score = rank < count ? values[class_id] : 0;
      if (rank < count && kind == ScoreKind::logits) score = std::exp(score - range.maximum) / sum;
      if (rank < count && kind == ScoreKind::sigmoid) score = detection::compute_sigmoid(score);
      std::memcpy(outputs[0].data() + (image * k + rank) * sizeof(class_id), &class_id,
                  sizeof(class_id));
      std::memcpy(outputs[1].data() + (image * k + rank) * sizeof(score), &score, sizeof(score));
    }
  }
}

}  // namespace tessera::ops::topk
