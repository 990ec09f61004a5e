// The GstBaseTransform subclass behind each Processor. It knows no op and no model format.
#pragma once

#include "memory/mapped_buffer.h"
#include "memory/properties.h"
#include "meta/orientation.h"
#include "transform/drop_policy.h"
#include "transform/processor.h"

namespace tessera::gst {

/// Unless they say otherwise, methods are called with the sink pad's stream lock.
class TransformElement final : public Element {
 public:
  using Parent = GstBaseTransform;
  using ParentClass = GstBaseTransformClass;
  using GObjectType = ElementType<TransformElement>;

  static void init_class(GstBaseTransformClass* klass);
  TransformElement(GstBaseTransform* element, const TransformSpec& spec);

  /// For any thread.
  void handle_property_change() override { gst_pad_mark_reconfigure(element_->srcpad); }
  void get_status(guint id, GValue* value) const override;

 private:
  /// An input buffer, which stays mapped until the last of its outputs has been written.
  struct PendingInput {
    explicit PendingInput(Owned<GstBuffer> input)
        : buffer(std::move(input)), mapping(buffer.get(), GST_MAP_READ) {}

    Owned<GstBuffer> buffer;
    MappedBuffer mapping;
    std::optional<FrameView> frame;
    std::span<const std::span<std::byte>> tensors;
    /// With several outputs, only the metadata that they inherit. Searching the input's metas for
    /// each output would take quadratic time in the number of ROIs.
    Owned<GstBuffer> metadata;
    size_t output_index = 0;
    size_t output_count = 0;
  };

  // States and events: transform_element.cc.
  GstStateChangeReturn change_state(GstStateChange change);
  bool start();
  bool stop();
  bool handle_sink_event(GstEvent* event);
  /// Returns the event to pass downstream.
  Owned<GstEvent> handle_tags(Owned<GstEvent> event);
  void update_orientation();
  /// Takes the published settings, and checks all that needs no caps.
  void load_settings();

  // Negotiation: transform_negotiation.cc. The const methods are for any thread.
  bool handle_query(GstPadDirection direction, GstQuery* query) const;
  GstCaps* transform_caps(GstPadDirection direction, GstCaps* caps, GstCaps* filter) const;
  bool accept_caps(GstPadDirection direction, GstCaps* caps) const;
  bool matches_template(const GstCaps* caps) const;
  /// The reason why the sink pad's template excludes `caps`.
  Error explain_rejection(const GstCaps* caps) const;
  /// Null if the input is not known well enough, or the settings are wrong for it.
  Owned<GstStructure> predict_output() const;
  std::unique_ptr<Processor> create_processor(const Settings& settings, const InputStream& input,
                                              const DownstreamHints& hints) const;
  void set_processor(std::unique_ptr<Processor> processor);
  /// Creates the Processor too, since set_caps is skipped when only a property has changed.
  GstCaps* fixate_caps(GstPadDirection, GstCaps* input_caps, GstCaps* candidates);
  bool decide_allocation(GstQuery* query);
  bool propose_allocation(GstQuery*, GstQuery* query);

  // Buffers: transform_streaming.cc.
  /// Takes over GstBaseTransform's queued buffer, and returns one output for each call.
  GstFlowReturn generate_output(GstBuffer** result);
  /// Maps the pending input and counts its outputs, of which a dropped input has none.
  GstFlowReturn map_input();
  GstFlowReturn map_frame();
  /// Replaces the Processor if the frame's layout has changed. False if negotiation fails.
  bool update_frame_layout(const FrameLayout& layout);
  /// The same if the geometry's size or the model has changed.
  bool update_model_context(GstBuffer* buffer);
  /// For a change of `input_` that came without caps.
  bool replace_processor();
  GstFlowReturn write_output(Owned<GstBuffer>& output);
  void send_gap();

  GstBaseTransform* element_;
  TransformSpec spec_;
  FrameDropPolicy drop_policy_{reporter_};
  OrientationTracker orientation_;
  OutputPool pool_;
  ThreadPool thread_pool_;
  std::atomic<bool> has_seen_caps_ = false;

  // As negotiated.
  Settings settings_;
  GstVideoOrientationMethod video_direction_ = GST_VIDEO_ORIENTATION_IDENTITY;
  Owned<GstCaps> input_caps_;
  std::optional<FrameLayout> frame_from_caps_;
  InputStream input_;
  DownstreamHints downstream_hints_;
  std::unique_ptr<Processor> processor_;
  Memory workspace_;
  /// From the latest event, until a buffer puts it in `input_`.
  std::optional<ModelInfo> next_model_;
  bool is_ready_ = false;
  bool is_passthrough_ = false;
  /// The size of the last oversized frame that passed check_oversized_frame().
  size_t checked_frame_bytes_ = 0;

  std::optional<PendingInput> pending_;
  /// Whether any valid input had outputs, and whether any had none.
  bool had_output_ = false;
  bool had_empty_input_ = false;
};

}  // namespace tessera::gst
