#include "onnx/signature.h"

#include <algorithm>
#include <ranges>

#include "caps/tensor_caps.h"

namespace tessera::gst::onnx {
namespace {

/// ONNX does not name axes. Returns "NCHW", "NHWC", "CHW" or "HWC"; or nothing if `input` is no
/// image.
std::string_view guess_axes(const TensorSignature& input) {
  const size_t rank = input.extents.size();
  if (rank != 3 && rank != 4) return {};
  const std::string_view planar = std::string_view("NCHW").substr(4 - rank);
  const std::string_view interleaved = std::string_view("NHWC").substr(4 - rank);
  const int64_t outer_extent = input.extents[rank - 3];
  for (const int64_t channel_count : {3, 1}) {
    if (outer_extent == channel_count) return planar;
    if (input.extents.back() == channel_count) return interleaved;
  }
  if (text::lower(input.last_axis_name).contains("channel")) return interleaved;
  // ONNX's own image operators are channels-first.
  return rank == 4 && outer_extent == TensorSignature::dynamic ? planar : std::string_view();
}

}  // namespace

bool TensorSignature::is_static() const {
  return !extents.empty() && !std::ranges::contains(extents, dynamic);
}

int64_t TensorSignature::get_batch_size() const {
  if (extents.empty()) return dynamic;
  return extents.size() == 1 || guess_axes(*this).size() == 3 ? 1 : extents[0];
}

std::string TensorSignature::format_shape() const {
  if (extents.empty()) return "?";
  const auto format = [](int64_t extent) { return extent == dynamic ? "?" : text::concat(extent); };
  return text::join(extents | std::views::transform(format), "x");
}

Owned<GstCaps> TensorSignature::make_input_caps() const {
  const std::string axes(guess_axes(*this));
  const size_t channel_axis = axes.find('C');
  // Caps cannot leave one axis free. So the first answer suggests a batch of 1 in colour, and the
  // second admits any shape, which resolve_extents() checks.
  std::vector<int64_t> suggested = extents;
  if (!axes.empty() && suggested[channel_axis] == dynamic) suggested[channel_axis] = 3;
  if (suggested.size() > 1 && suggested[0] == dynamic && !axes.starts_with('H')) suggested[0] = 1;

  auto any_shape = own(gst_caps_from_string(make_tensor_src_caps({dense_media}).c_str()));
  gst_caps_set_simple(any_shape.get(), "num_tensors", G_TYPE_INT, 1, "types", G_TYPE_STRING,
                      text::concat(type).c_str(), nullptr);
  if (!axes.empty())
    gst_caps_set_simple(any_shape.get(), "layout", G_TYPE_STRING, axes.c_str(), nullptr);
  if (suggested.empty() || std::ranges::contains(suggested, dynamic)) {
    if (!axes.empty() && extents[channel_axis] == 1)
      gst_caps_set_simple(any_shape.get(), "channel-order", G_TYPE_STRING, "gray", nullptr);
    return any_shape;
  }
  auto caps = own(gst_caps_copy(any_shape.get()));
  gst_caps_set_simple(caps.get(), "dimensions", G_TYPE_STRING,
                      text::join(suggested | std::views::reverse, ":").c_str(), nullptr);
  gst_caps_append(caps.get(), any_shape.release());
  return caps;
}

std::vector<int64_t> TensorSignature::resolve_extents(const TensorSpec& tensor) const {
  const size_t rank = extents.empty() ? tensor.shape.rank() : extents.size();
  const Shape shape = tensor.shape.with_rank(std::max(rank, tensor.shape.least_rank()));
  const auto admits = [](int64_t declared, int64_t actual) {
    return declared == dynamic || declared == actual;
  };
  if (tensor.type != type || !tensor.layout.is_dense() ||
      (!extents.empty() && !std::ranges::equal(extents, shape, admits))) {
    throw_error("the input is ", tensor, ", but the model's input '", name, "' is ", type, ' ',
                format_shape(), tensor.layout.is_dense() ? "" : ", in a dense layout");
  }
  return {shape.begin(), shape.end()};
}

}  // namespace tessera::gst::onnx
