#include "caps/negotiation.h"

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "core/log.h"
#include "core/structure.h"

namespace tessera::gst {
namespace {

constexpr char framerate[] = "framerate";

/// One structure each.
std::vector<Owned<GstCaps>> split_caps(const GstCaps* caps) {
  std::vector<Owned<GstCaps>> structures;
  structures.reserve(gst_caps_get_size(caps));
  for (guint i = 0; i < gst_caps_get_size(caps); ++i) {
    structures.push_back(own(gst_caps_copy_nth(caps, i)));
  }
  return structures;
}

GstStructure* get_structure(const Owned<GstCaps>& caps) {
  return gst_caps_get_structure(caps.get(), 0);
}

DownstreamHints read_hints(const GstStructure* caps) {
  if (!is_tensor_caps(caps)) return {};
  const std::vector<TensorFields> tensors = read_tensor_fields(caps);
  if (tensors.size() == 1) return tensors[0];
  TensorFields common{.type = tensors[0].type, .layout = tensors[0].layout};
  for (const TensorFields& tensor : tensors) {
    if (tensor.type != common.type) common.type.reset();
    if (tensor.layout != common.layout) common.layout.reset();
  }
  return common;
}

/// Tensors of the suggested shape, and video of its size.
Owned<GstCaps> make_suggested_caps(const TensorSpec& input) {
  Owned<GstStructure> tensor = write_tensor_caps({&input, 1});
  gst_structure_remove_fields(tensor.get(), "format", "num_tensors", "types", nullptr);
  auto caps = own(gst_caps_new_full(tensor.release(), nullptr));

  if (input.shape.least_rank() > 3) return caps;
  const Shape shape = input.shape.with_rank(3);
  const bool is_planar = input.layout.is_unspecified() && shape[2] != 1 && shape[2] != 3;
  const int64_t channels = shape[is_planar ? 0 : 2];
  const auto side = [&](size_t axis) {
    return static_cast<int>(std::min<int64_t>(shape[axis + is_planar], G_MAXINT));
  };
  for (const PixelFormat& format : all_pixel_formats()) {
    if (!format.is_tensor() || format.component_count() != channels) continue;
    gst_caps_append_structure(
        caps.get(),
        gst_structure_new(video_media, "format", G_TYPE_STRING, std::string(format.name).c_str(),
                          "width", G_TYPE_INT, side(1), "height", G_TYPE_INT, side(0), nullptr));
  }
  return own(gst_caps_simplify(caps.release()));
}

Owned<GstCaps> restrict_framerate(const GstStructure* offer, GstCaps* inputs) {
  const GValue* rate = gst_structure_get_value(offer, framerate);
  // Passed on, "any rate" would unfix the caps of a filter that names none.
  if (rate == nullptr ||
      (GST_VALUE_HOLDS_FRACTION_RANGE(rate) &&
       gst_value_get_fraction_numerator(gst_value_get_fraction_range_max(rate)) == G_MAXINT)) {
    return ref(inputs);
  }
  auto timed = own(gst_caps_copy(inputs));
  gst_caps_set_value(timed.get(), framerate, rate);
  return own(gst_caps_intersect_full(inputs, timed.get(), GST_CAPS_INTERSECT_FIRST));
}

/// Removes the fields that `offer` states but `downstream` does not require. GstBaseTransform
/// prefers passthrough, so an inference element lists the fields of its output first for its input.
void remove_optional_fields(GstCaps* offer, const GstCaps* downstream) {
  GstStructure* structure = gst_caps_get_structure(offer, 0);
  const auto remove_if_optional = [&](const char* field, const GstCaps* alternatives) {
    if (!gst_structure_has_field(structure, field)) return;
    const auto without = own(gst_caps_copy(offer));
    gst_structure_remove_field(get_structure(without), field);
    if (gst_caps_is_subset(without.get(), alternatives))
      gst_structure_remove_field(structure, field);
  };
  for (const char* field : {"types", "scale", "zero-point", "channel-axis", "channel-order", "mean",
                            "std", "source-depth", "names"}) {
    remove_if_optional(field, downstream);
  }
  // A suggested size keeps the layout that names its axes.
  const auto alternatives = own(gst_caps_new_empty());
  for (Owned<GstCaps>& other : split_caps(downstream)) {
    if (!gst_structure_has_field(structure, "dimensions") ||
        gst_structure_has_field(get_structure(other), "dimensions")) {
      gst_caps_append(alternatives.get(), other.release());
    }
  }
  remove_if_optional("layout", alternatives.get());
}

/// What the peer accepts and the pad's template allows, in the peer's order.
std::vector<Owned<GstCaps>> query_offers(GstPad* src_pad, bool has_free_size) {
  const auto own_caps = own(gst_pad_get_pad_template_caps(src_pad));
  const auto peer_caps = own(gst_pad_peer_query_caps(src_pad, nullptr));
  GST_DEBUG_OBJECT(src_pad, "downstream offers %" GST_PTR_FORMAT, peer_caps.get());
  const auto common =
      own(gst_caps_intersect_full(peer_caps.get(), own_caps.get(), GST_CAPS_INTERSECT_FIRST));
  std::vector<Owned<GstCaps>> offers = split_caps(common.get());
  for (const Owned<GstCaps>& offer : offers) remove_optional_fields(offer.get(), common.get());
  if (offers.empty()) {
    throw_element_error(GST_CORE_ERROR_NEGOTIATION, "downstream takes only ",
                        own(gst_caps_to_string(peer_caps.get())).get());
  }

  if (has_free_size) return offers;
  // A size within an offer of any size is only a suggestion, on its way to an element that can
  // resize. It must not change what the others do.
  const auto sizeless = own(gst_caps_new_empty());
  const auto has_size = [](const Owned<GstCaps>& offer) {
    return gst_structure_has_field(get_structure(offer), "dimensions");
  };
  for (const Owned<GstCaps>& offer : offers) {
    if (!has_size(offer)) gst_caps_append(sizeless.get(), gst_caps_copy(offer.get()));
  }
  std::erase_if(offers, [&](const Owned<GstCaps>& offer) {
    return has_size(offer) && gst_caps_is_subset(offer.get(), sizeless.get());
  });
  return offers;
}

/// The fixed caps of `output` within `offer`, or null.
Owned<GstCaps> intersect_caps(const StreamDescription& output, const GstStructure* input,
                              const Owned<GstCaps>& offer) {
  const auto own_caps = output.other_caps
                            ? own(gst_structure_copy(output.other_caps.get()))
                            : write_tensor_caps_as(output.tensors, get_structure(offer));
  if (!own_caps) return nullptr;
  if (gst_structure_has_field_typed(input, framerate, GST_TYPE_FRACTION)) {
    gst_structure_set_value(own_caps.get(), framerate, gst_structure_get_value(input, framerate));
  } else if (!gst_structure_has_field(get_structure(offer), framerate)) {
    gst_structure_set(own_caps.get(), framerate, GST_TYPE_FRACTION, 0, 1, nullptr);
  }
  GstStructure* common = gst_structure_intersect(own_caps.get(), get_structure(offer));
  if (common == nullptr) return nullptr;
  auto caps = own(gst_caps_new_empty());
  gst_caps_append_structure_full(caps.get(), common,
                                 gst_caps_features_copy(gst_caps_get_features(offer.get(), 0)));
  return own(gst_caps_fixate(caps.release()));
}

[[noreturn]] void throw_mismatch(const GstStructure* output, const GstStructure* offer) {
  const bool needs_flat =
      gst_structure_has_name(output, tiled_media) && gst_structure_has_name(offer, dense_media);
  throw_element_error(
      GST_CORE_ERROR_NEGOTIATION, "downstream asks for ", describe(offer), ", but the output is ",
      describe(output),
      needs_flat ? "; untile it with detessdequant, or set flat=true to send plain bytes" : "");
}

}  // namespace

TensorSpec InputStream::get_tensor() const {
  if (frame) return frame->spec.as_tensor(frame->strides[0]);
  if (tensors.size() != 1)
    throw_error("the input has ", tensors.size(), " tensors, but must have one");
  return tensors[0];
}

InputStream read_input(const GstCaps* caps, const std::optional<Layout>& layout) {
  const GstStructure* structure = gst_caps_get_structure(caps, 0);
  if (is_tensor_caps(structure)) return {.tensors = read_tensor_caps(structure, layout)};
  if (!gst_structure_has_name(structure, video_media) &&
      !gst_structure_has_name(structure, bayer_media))
    return {};
  if (layout && layout->to_string() != "NHWC" && layout->to_string() != "HWC") {
    throw_error("input-layout is ", *layout, ", but the input is video, which is NHWC");
  }
  return {.frame = read_video_caps(structure)};
}

Owned<GstCaps> make_upstream_caps(GstCaps* inputs, const GstCaps* downstream,
                                  const SuggestInput& suggest_input) {
  auto preferred = own(gst_caps_new_empty());
  auto others = own(gst_caps_new_empty());
  for (guint i = 0; i < gst_caps_get_size(downstream); ++i) {
    const GstStructure* offer = gst_caps_get_structure(downstream, i);
    const auto timed = restrict_framerate(offer, inputs);
    // A query may not post errors; negotiate_output() will meet the same fault.
    const auto suggestion = capture_error([&] {
      const DownstreamHints hints = read_hints(offer);
      return (hints.shape ? suggest_input(hints) : std::nullopt).transform(make_suggested_caps);
    });
    if (suggestion && *suggestion) {
      preferred = own(gst_caps_merge(
          preferred.release(),
          gst_caps_intersect_full((*suggestion)->get(), timed.get(), GST_CAPS_INTERSECT_FIRST)));
    }
    others = own(gst_caps_merge(others.release(), gst_caps_ref(timed.get())));
  }
  gst_caps_append(preferred.get(), others.release());
  return preferred;
}

Owned<GstCaps> order_color_first(GstCaps* inputs) {
  static GstCaps* const color_caps = [] {
    auto caps = own(gst_caps_from_string(make_video_sink_caps(VideoFormats::color).c_str()));
    GST_MINI_OBJECT_FLAG_SET(caps.get(), GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
    return caps.release();
  }();
  return own(gst_caps_merge(gst_caps_intersect_full(inputs, color_caps, GST_CAPS_INTERSECT_FIRST),
                            gst_caps_ref(inputs)));
}

Owned<GstCaps> keep_fixed_fields(const GstCaps* caps, bool fixates_frame) {
  auto result = own(gst_caps_copy_nth(caps, 0));
  GstStructure* structure = get_structure(result);
  for (const char* field : {"format", "width", "height"}) {
    if (fixates_frame) gst_structure_fixate_field(structure, field);
  }
  for (int index = gst_structure_n_fields(structure); index-- > 0;) {
    const char* field = gst_structure_nth_field_name(structure, index);
    if (!gst_value_is_fixed(gst_structure_get_value(structure, field))) {
      gst_structure_remove_field(structure, field);
    }
  }
  return result;
}

Owned<GstStructure> StreamDescription::to_caps(const GstStructure* input) const {
  auto caps = other_caps ? own(gst_structure_copy(other_caps.get())) : write_tensor_caps(tensors);
  if (const GValue* rate = gst_structure_get_value(input, framerate))
    gst_structure_set_value(caps.get(), framerate, rate);
  return caps;
}

NegotiatedOutput negotiate_output(GstPad* src_pad, const GstCaps* input_caps,
                                  const DescribeOutput& describe_output, bool has_free_size) {
  const GstStructure* input = gst_caps_get_structure(input_caps, 0);
  // Lists are tried whole first, which keeps the element's defaults if they are in them.
  std::vector<Owned<GstCaps>> offers = query_offers(src_pad, has_free_size);
  for (size_t i = 0, count = offers.size(); i < count; ++i) {
    if (!is_tensor_caps(get_structure(offers[i]))) continue;
    const auto choices = own(gst_caps_normalize(gst_caps_copy(offers[i].get())));
    if (gst_caps_get_size(choices.get()) > 1)
      offers.append_range(split_caps(choices.get()) | std::views::as_rvalue);
  }

  std::exception_ptr first_failure;
  std::vector<DownstreamHints> tried_hints;
  for (const Owned<GstCaps>& candidate : offers) {
    try {
      const DownstreamHints hints = with_error_code(
          GST_CORE_ERROR_NEGOTIATION, [&] { return read_hints(get_structure(candidate)); });
      if (std::ranges::contains(tried_hints, hints)) continue;
      tried_hints.push_back(hints);
      GST_DEBUG_OBJECT(src_pad, "trying the hints of %" GST_PTR_FORMAT, candidate.get());
      const StreamDescription& output = describe_output(hints);
      for (const Owned<GstCaps>& offer : offers) {
        Owned<GstCaps> caps = intersect_caps(output, input, offer);
        if (!caps || !gst_pad_peer_query_accept_caps(src_pad, caps.get())) continue;
        GST_DEBUG_OBJECT(src_pad, "negotiated %" GST_PTR_FORMAT, caps.get());
        return {std::move(caps), hints};
      }
      throw_mismatch(output.to_caps(input).get(), get_structure(candidate));
    } catch (const Error& error) {
      GST_DEBUG_OBJECT(src_pad, "rejected the offer: %s", error.what());
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  std::rethrow_exception(first_failure);
}

}  // namespace tessera::gst
