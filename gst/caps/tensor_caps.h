// Reads and writes tensor caps.
#pragma once

#include <span>

#include "core/owned.h"
#include "tessera/tensor/spec.h"

namespace tessera::gst {

inline constexpr char dense_media[] = "other/tensors";
/// NNStreamer's older form, which is only read.
inline constexpr char single_tensor_media[] = "other/tensor";
inline constexpr char tiled_media[] = "other/x-tiled-tensors";

/// Pad templates, as text, for the given media types in plain and DMA-buf memory. Those for input
/// name no fields, so that unsupported caps still arrive and get an explanation.
std::string make_tensor_sink_caps(std::initializer_list<const char*> media);
std::string make_tensor_src_caps(std::initializer_list<const char*> media);

bool is_tensor_caps(const GstStructure* caps);

/// What caps say of one tensor. A field that is missing or not yet fixed is unset.
struct TensorFields {
  std::optional<Shape> shape = {};
  std::optional<Type> type = {};
  std::optional<Layout> layout = {};
  std::vector<double> scales = {};
  std::vector<int64_t> zero_points = {};
  std::optional<std::string> channel_axis = {};
  std::optional<ChannelOrder> channel_order = {};
  std::vector<double> mean = {};
  std::vector<double> std = {};
  int source_depth = 8;
  std::string name = {};

  bool operator==(const TensorFields&) const = default;
};

/// One for each tensor, and at least one. These all throw an Error for malformed caps.
std::vector<TensorFields> read_tensor_fields(const GstStructure* caps);

/// From fixed caps. `layout` overrides theirs.
std::vector<TensorSpec> read_tensor_caps(const GstStructure* caps,
                                         const std::optional<Layout>& layout = {});

/// All but the framerate.
Owned<GstStructure> write_tensor_caps(std::span<const TensorSpec> tensors);

/// The same, with the rank and the spelling of `peer`'s fixed fields, and with any labels that it
/// gives and `tensors` lack. Null if `peer` describes something else.
Owned<GstStructure> write_tensor_caps_as(std::span<const TensorSpec> tensors,
                                         const GstStructure* peer);

}  // namespace tessera::gst
