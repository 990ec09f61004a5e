#include <ranges>

#include "core/log.h"
#include "transform/transform_element.h"

namespace tessera::gst {
namespace {

/// Whether `input` has other names than its caps state for the axes H and W.
bool relabels_image_axes(const GstCaps* caps, const InputStream& input) {
  if (input.tensors.empty()) return false;
  const TensorSpec stated = read_input(caps, std::nullopt).tensors[0];
  if (stated.layout.is_unspecified()) return false;
  const std::string before = stated.axis_names();
  const std::string after = input.tensors[0].axis_names();
  return before.find('H') != after.find('H') || before.find('W') != after.find('W');
}

}  // namespace

bool TransformElement::handle_query(GstPadDirection direction, GstQuery* query) const {
  // Byte ranges of the output mean nothing in the input, so nobody may pull.
  if (GST_QUERY_TYPE(query) == GST_QUERY_SCHEDULING) {
    gst_query_add_scheduling_mode(query, GST_PAD_MODE_PUSH);
    return true;
  }
  if (GST_QUERY_TYPE(query) != GST_QUERY_CAPS || direction != GST_PAD_SRC)
    return GObjectType::get_parent_class()->query(element_, direction, query);
  auto caps = own(gst_caps_new_empty());
  if (Owned<GstStructure> output = predict_output())
    gst_caps_append_structure(caps.get(), output.release());
  // Downstream may spell the same tensor differently, or ask for what no property sets.
  gst_caps_append(caps.get(), gst_pad_get_pad_template_caps(element_->srcpad));
  GstCaps* filter = nullptr;
  gst_query_parse_caps(query, &filter);
  if (filter != nullptr)
    caps = own(gst_caps_intersect_full(filter, caps.get(), GST_CAPS_INTERSECT_FIRST));
  GST_DEBUG_OBJECT(element_, "offering downstream %" GST_PTR_FORMAT, caps.get());
  gst_query_set_caps_result(query, caps.get());
  return true;
}

GstCaps* TransformElement::transform_caps(GstPadDirection direction, GstCaps* caps,
                                          GstCaps* filter) const {
  if (gst_caps_is_empty(caps)) return gst_caps_ref(caps);
  auto result = own(gst_pad_get_pad_template_caps(direction == GST_PAD_SINK ? element_->srcpad
                                                                            : element_->sinkpad));
  if (filter != nullptr)
    result = own(gst_caps_intersect_full(filter, result.get(), GST_CAPS_INTERSECT_FIRST));
  if (direction == GST_PAD_SINK) return result.release();
  const Settings settings = properties_.get_published();
  if (spec_.prefers_color != nullptr && spec_.prefers_color(settings))
    result = order_color_first(result.get());
  if (!gst_caps_is_any(caps)) {
    result = make_upstream_caps(result.get(), caps, [&](const DownstreamHints& hints) {
      const bool suggests =
          spec_.suggest_input != nullptr && !settings[property::flat].value_or(false);
      return suggests ? spec_.suggest_input(settings, hints) : std::nullopt;
    });
  }
  GST_DEBUG_OBJECT(element_, "offering upstream %" GST_PTR_FORMAT, result.get());
  return result.release();
}

bool TransformElement::matches_template(const GstCaps* caps) const {
  return gst_caps_can_intersect(caps, own(gst_pad_get_pad_template_caps(element_->sinkpad)).get());
}

Error TransformElement::explain_rejection(const GstCaps* caps) const {
  // Reading the caps gives a more specific message for most causes.
  const auto input = capture_error([&] {
    if (!gst_caps_is_fixed(caps)) return false;
    const InputStream stream =
        read_input(caps, properties_.get_published()[property::input_layout]);
    if (stream.frame && !spec_.resizes) stream.get_tensor();
    return true;
  });
  if (!input) return input.error();
  return Error(text::concat(GST_OBJECT_NAME(gst_element_get_factory(&element_->element)),
                            " does not take ", own(gst_caps_to_string(caps)).get()));
}

bool TransformElement::accept_caps(GstPadDirection direction, GstCaps* caps) const {
  if (direction != GST_PAD_SINK)
    return GObjectType::get_parent_class()->accept_caps(element_, direction, caps);
  if (matches_template(caps)) return true;
  GST_DEBUG_OBJECT(element_, "rejecting the input caps %" GST_PTR_FORMAT, caps);
  // If a queue or a bin is asking, the caps will never arrive. It is only a warning, since the
  // asker may have other caps to try.
  if (!has_seen_caps_) reporter_.post_warning(GST_STREAM_ERROR_WRONG_TYPE, explain_rejection(caps));
  return false;
}

Owned<GstStructure> TransformElement::predict_output() const {
  if (const auto current = own(gst_pad_get_current_caps(element_->srcpad)))
    return own(gst_structure_copy(gst_caps_get_structure(current.get(), 0)));
  const auto sink_template = own(gst_pad_get_pad_template_caps(element_->sinkpad));
  auto inputs = own(gst_pad_peer_query_caps(element_->sinkpad, sink_template.get()));
  if (gst_caps_is_empty(inputs.get())) return nullptr;
  const Settings settings = properties_.get_published();
  inputs = keep_fixed_fields(inputs.get(),
                             spec_.has_fixed_output != nullptr && spec_.has_fixed_output(settings));
  // A query may not post errors; negotiation will meet the same fault.
  const auto predict = [&] {
    InputStream input = read_input(inputs.get(), settings[property::input_layout]);
    if (input.frame) {
      input.frame->spec.orientation = OrientationTracker().resolve_orientation(
          settings[property::video_direction].value_or(GST_VIDEO_ORIENTATION_AUTO));
    }
    return create_processor(settings, input, {})
        ->output.to_caps(gst_caps_get_structure(inputs.get(), 0));
  };
  return capture_error(predict).value_or(nullptr);
}

std::unique_ptr<Processor> TransformElement::create_processor(const Settings& settings,
                                                              const InputStream& input,
                                                              const DownstreamHints& hints) const {
  if (!settings[property::flat].value_or(false))
    return spec_.create_processor({settings, input, hints});
  // Flat caps describe bytes, and say nothing of the tensor in them.
  std::unique_ptr<Processor> processor = spec_.create_processor({settings, input, {}});
  for (auto [tensor, bytes] : std::views::zip(processor->output.tensors, processor->output_sizes)) {
    tensor = {.shape = {static_cast<int64_t>(bytes)}, .type = Type::uint8, .name = tensor.name};
  }
  return processor;
}

void TransformElement::set_processor(std::unique_ptr<Processor> processor) {
  if (processor->workspace_bytes != workspace_.bytes().size())
    workspace_ = Memory({processor->workspace_bytes});
  GST_DEBUG_OBJECT(element_, "kernels: %s", text::join(processor->kernel_names, ", ").c_str());
  processor_ = std::move(processor);
}

GstCaps* TransformElement::fixate_caps(GstPadDirection, GstCaps* input_caps, GstCaps* candidates) {
  own(candidates).reset();
  GST_DEBUG_OBJECT(element_, "negotiating for the input %" GST_PTR_FORMAT, input_caps);
  is_ready_ = false;
  // GstBaseTransform skips decide_allocation in passthrough.
  gst_base_transform_set_passthrough(element_, is_passthrough_ = false);
  const bool has_same_caps =
      input_caps_ && gst_caps_is_equal(input_caps_.get(), input_caps) && processor_;
  input_caps_ = ref(input_caps);
  processor_.reset();

  auto output_caps = own(gst_caps_new_empty());
  reporter_.run_and_report([&] {
    load_settings();
    InputStream input = read_input(input_caps, settings_[property::input_layout]);
    checked_frame_bytes_ = 0;
    frame_from_caps_ = input.frame;
    update_orientation();
    if (has_same_caps) input.frame = input_.frame;
    if (input.frame) input.frame->spec.orientation = frame_from_caps_->spec.orientation;
    if (spec_.reads_model_context) {
      // New caps may come with another size, which only their first buffer tells.
      input.has_model_context = has_same_caps && input_.has_model_context;
      input.image_size = input_.image_size;
      input.model = input_.model;
    }
    input_ = std::move(input);

    std::unique_ptr<Processor> processor;
    const auto describe_output = [&](const DownstreamHints& hints) -> const StreamDescription& {
      return (processor = create_processor(settings_, input_, hints))->output;
    };
    NegotiatedOutput negotiated =
        negotiate_output(element_->srcpad, input_caps, describe_output, spec_.resizes);
    processor->drops_geometry |=
        settings_.has(property::input_layout) && relabels_image_axes(input_caps, input_);
    processor->set_output_caps(negotiated.caps.get());
    set_processor(std::move(processor));
    downstream_hints_ = std::move(negotiated.hints);
    output_caps = std::move(negotiated.caps);
  });
  return output_caps.release();
}

bool TransformElement::decide_allocation(GstQuery* query) {
  // Another element's pool for video may pad its rows.
  while (processor_->output.other_caps && gst_query_get_n_allocation_pools(query) > 0)
    gst_query_remove_nth_allocation_pool(query, 0);
  const Backend previous = pool_.get_active_backend();
  is_ready_ = reporter_.run_and_report([&] {
    pool_.configure(read_memory_settings(settings_), processor_->is_for_mla,
                    processor_->output_sizes, query);
  });
  GST_DEBUG_OBJECT(element_, "the output's back end is %s",
                   get_backend_name(pool_.get_active_backend()));
  if (pool_.get_active_backend() != previous) g_object_notify(G_OBJECT(element_), "active-backend");
  return is_ready_;
}

bool TransformElement::propose_allocation(GstQuery*, GstQuery* query) {
  if (!is_ready_ || !frame_from_caps_) return is_ready_;
  // Without these, sources would copy or crop each frame.
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
  gst_query_add_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, nullptr);
  offer_import_pool(element_->sinkpad, query, frame_from_caps_->spec,
                    read_memory_settings(settings_));
  GST_DEBUG_OBJECT(element_, "proposed video metas and %u pools",
                   gst_query_get_n_allocation_pools(query));
  return true;
}

}  // namespace tessera::gst
