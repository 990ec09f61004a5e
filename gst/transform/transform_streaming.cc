#include "meta/geometry_meta.h"
#include "meta/video_meta.h"
#include "transform/transform_element.h"

namespace tessera::gst {

bool TransformElement::update_frame_layout(const FrameLayout& layout) {
  const FrameLayout& current = *input_.frame;
  if (layout.spec == current.spec && layout.strides[0] == current.strides[0] &&
      layout.image == current.image) {
    return true;
  }
  input_.frame = layout;
  return replace_processor();
}

bool TransformElement::update_model_context(GstBuffer* buffer) {
  const std::optional<ImageSize> size = read_geometry_size(buffer);
  if (input_.has_model_context && size == input_.image_size && !next_model_) return true;
  input_.has_model_context = true;
  input_.image_size = size;
  if (next_model_) input_.model = *std::exchange(next_model_, {});
  return replace_processor();
}

bool TransformElement::replace_processor() {
  // Until the Processor matches the new input, no buffer may be processed.
  is_ready_ = false;
  auto processor =
      capture_error([&] { return create_processor(settings_, input_, downstream_hints_); });
  if (processor && !(*processor)->output.other_caps &&
      (*processor)->output.tensors == processor_->output.tensors) {
    set_processor(std::move(*processor));
    return is_ready_ = true;
  }
  // Downstream may have another offer; if not, negotiation reports the cause.
  gst_pad_mark_reconfigure(element_->srcpad);
  return gst_base_transform_reconfigure(element_) && is_ready_;
}

GstFlowReturn TransformElement::generate_output(GstBuffer** result) {
  *result = nullptr;
  const bool is_new = element_->queued_buf != nullptr;
  if (is_new) pending_.emplace(own(std::exchange(element_->queued_buf, nullptr)));
  if (!pending_) return GST_FLOW_OK;

  Owned<GstBuffer> output;
  GstFlowReturn flow = GST_FLOW_ERROR;
  reporter_.run_and_report([&] {
    if (!input_caps_)
      throw_element_error(GST_CORE_ERROR_NEGOTIATION,
                          "a buffer came with no caps before it; set the source's caps");
    const GstFlowReturn input_flow = !is_ready_ ? GST_FLOW_NOT_NEGOTIATED
                                     : is_new   ? map_input()
                                                : GST_FLOW_OK;
    const bool has_output = input_flow == GST_FLOW_OK && pending_->output_count > 0;
    if (!has_output && input_flow >= GST_FLOW_OK) send_gap();
    flow = has_output ? write_output(output) : input_flow;
  });
  if (flow != GST_FLOW_OK) output.reset();
  if (output) reporter_.clear_error();
  // The camera gets its buffer back before the push, which may block.
  if (!output || ++pending_->output_index >= pending_->output_count) pending_.reset();
  *result = output.release();
  return flow == GST_FLOW_NOT_NEGOTIATED && GST_PAD_IS_FLUSHING(element_->srcpad)
             ? GST_FLOW_FLUSHING
             : flow;
}

GstFlowReturn TransformElement::map_input() {
  GstBuffer* buffer = pending_->buffer.get();
  if (GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_GAP) && gst_buffer_get_size(buffer) == 0) {
    return GST_FLOW_OK;
  }
  if (GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_CORRUPTED)) {
    drop_policy_.record_corrupted();
    return GST_BASE_TRANSFORM_FLOW_DROPPED;
  }
  if (spec_.reads_model_context && !update_model_context(buffer)) return GST_FLOW_NOT_NEGOTIATED;
  if (!frame_from_caps_) {
    pending_->tensors = pending_->mapping.map_tensors(processor_->input_sizes);
  } else if (const GstFlowReturn flow = map_frame(); flow != GST_FLOW_OK) {
    return flow;
  }
  drop_policy_.record_valid();

  pending_->output_count = processor_->count_outputs(buffer);
  if (const auto warning = processor_->take_warning())
    reporter_.post_warning(GST_STREAM_ERROR_FORMAT, Error(*warning));
  (pending_->output_count > 0 ? had_output_ : had_empty_input_) = true;
  if (pending_->output_count > 1) {
    pending_->metadata = own(gst_buffer_new());
    GST_BASE_TRANSFORM_GET_CLASS(element_)->copy_metadata(element_, buffer,
                                                          pending_->metadata.get());
  }
  return GST_FLOW_OK;
}

GstFlowReturn TransformElement::map_frame() {
  GstBuffer* buffer = pending_->buffer.get();
  const auto mapped = capture_error([&] {
    FrameLayout layout = read_video_metas(buffer, *frame_from_caps_);
    pending_->frame = pending_->mapping.map_frame(layout);
    return layout;
  });
  if (!mapped) {
    drop_policy_.record_malformed(mapped.error());
    return GST_BASE_TRANSFORM_FLOW_DROPPED;
  }
  const FrameLayout& layout = *mapped;
  if (const size_t bytes = gst_buffer_get_size(buffer);
      layout.default_bytes != 0 && bytes > layout.default_bytes && bytes != checked_frame_bytes_) {
    check_oversized_frame(buffer, layout);
    checked_frame_bytes_ = bytes;
  }
  return update_frame_layout(layout) ? GST_FLOW_OK : GST_FLOW_NOT_NEGOTIATED;
}

GstFlowReturn TransformElement::write_output(Owned<GstBuffer>& output) {
  const PendingInput& input = *pending_;
  GstBuffer* buffer = input.buffer.get();
  const bool drops_geometry = processor_->drops_geometry;
  const bool passes_through =
      processor_->is_identity && !drops_geometry &&
      (!input.frame || input.frame->plane(0).memory.size() == processor_->output_sizes[0]) &&
      pool_.can_pass_through(buffer);
  if (passes_through != is_passthrough_)
    gst_base_transform_set_passthrough(element_, is_passthrough_ = passes_through);
  if (passes_through) {
    output = ref(buffer);
    return GST_FLOW_OK;
  }

  if (processor_->model_info)
    gst_pad_push_event(element_->srcpad,
                       std::exchange(processor_->model_info, {})->make_event().release());
  output = pool_.acquire();
  if (!output) return GST_FLOW_FLUSHING;
  GST_BASE_TRANSFORM_GET_CLASS(element_)->copy_metadata(
      element_, input.metadata ? input.metadata.get() : buffer, output.get());
  if (drops_geometry) remove_geometry_meta(output.get());
  if (input.output_index > 0) GST_BUFFER_FLAG_UNSET(output.get(), GST_BUFFER_FLAG_DISCONT);
  MappedBuffer mapping(output.get(), GST_MAP_WRITE);
  processor_->process_buffer({element_, buffer, output.get(), input.output_index,
                              input.frame ? &*input.frame : nullptr, input.tensors,
                              mapping.map_tensors(processor_->output_sizes), workspace_.bytes(),
                              thread_pool_});
  mapping.finish();
  return GST_FLOW_OK;
}

void TransformElement::send_gap() {
  const GstSegment& segment = element_->segment;
  const GstBuffer* buffer = pending_->buffer.get();
  GstClockTime time = GST_BUFFER_PTS(buffer);
  if (!GST_CLOCK_TIME_IS_VALID(time)) {
    const bool has_position =
        segment.format == GST_FORMAT_TIME && GST_CLOCK_TIME_IS_VALID(segment.position);
    time = has_position ? segment.position : 0;
  }
  gst_pad_push_event(element_->srcpad, gst_event_new_gap(time, GST_BUFFER_DURATION(buffer)));
}

}  // namespace tessera::gst
