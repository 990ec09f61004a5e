#include "transform/transform_element.h"

#include <algorithm>

#include "meta/custom_meta.h"

namespace tessera::gst {
namespace {

constexpr guint active_backend_id = Element::first_status_id;
constexpr guint dropped_id = active_backend_id + 1;

gboolean transform_meta(GstBaseTransform*, GstBuffer*, GstMeta* meta, GstBuffer*) noexcept {
  return should_pass_meta(meta);
}

}  // namespace

bool register_transform(GstPlugin* plugin, ElementInfo info, const TransformSpec& spec) {
  if (std::ranges::contains(info.properties, property::video_direction.name, &PropertyInfo::name)) {
    info.interfaces.push_back(GST_TYPE_VIDEO_DIRECTION);
  }
  info.properties = append_memory_properties(std::move(info.properties));
  info.properties.push_back(property::n_threads);

  return TransformElement::GObjectType::register_element(plugin, GST_TYPE_BASE_TRANSFORM,
                                                         std::move(info), spec);
}

void TransformElement::init_class(GstBaseTransformClass* klass) {
  install_active_backend_property(G_OBJECT_CLASS(klass), active_backend_id);
  g_object_class_install_property(
      G_OBJECT_CLASS(klass), dropped_id,
      g_param_spec_uint64(
          "dropped", "dropped",
          "How many buffers since the start gave no output, because they were flagged "
          "as corrupted, or were short or unmappable video frames",
          0, G_MAXUINT64, 0, G_PARAM_READABLE));
  GST_ELEMENT_CLASS(klass)->change_state = GObjectType::call<&TransformElement::change_state>;
  klass->start = GObjectType::call<&TransformElement::start>;
  klass->stop = GObjectType::call<&TransformElement::stop>;
  klass->sink_event = GObjectType::call<&TransformElement::handle_sink_event>;
  klass->query = GObjectType::call<&TransformElement::handle_query>;
  klass->transform_caps = GObjectType::call<&TransformElement::transform_caps>;
  klass->accept_caps = GObjectType::call<&TransformElement::accept_caps>;
  klass->fixate_caps = GObjectType::call<&TransformElement::fixate_caps>;
  klass->decide_allocation = GObjectType::call<&TransformElement::decide_allocation>;
  klass->propose_allocation = GObjectType::call<&TransformElement::propose_allocation>;
  klass->generate_output = GObjectType::call<&TransformElement::generate_output>;
  klass->transform_meta = transform_meta;
  // generate_output does its work, but without one GstBaseTransform assumes in-place processing.
  klass->transform = [](GstBaseTransform*, GstBuffer*, GstBuffer*) {
    return GST_FLOW_NOT_SUPPORTED;
  };
}

TransformElement::TransformElement(GstBaseTransform* element, const TransformSpec& spec)
    : Element(element), element_(element), spec_(spec), pool_(&element->element) {
  // Otherwise downstream's types and dimensions would be asked of upstream too.
  gst_base_transform_set_prefer_passthrough(element, FALSE);
  // A pad rejects caps silently, before its event function sees them.
  const auto check_caps = [](GstPad*, GstPadProbeInfo* info, void* data) noexcept {
    auto& self = *static_cast<TransformElement*>(data);
    if (GstEvent* event = GST_PAD_PROBE_INFO_EVENT(info); GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
      GstCaps* caps = nullptr;
      gst_event_parse_caps(event, &caps);
      self.has_seen_caps_ = true;
      self.reporter_.run_and_report([&] {
        if (!self.matches_template(caps))
          throw ElementError(GST_STREAM_ERROR_WRONG_TYPE, self.explain_rejection(caps));
      });
    }
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(element->sinkpad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, check_caps, this,
                    nullptr);
}

void TransformElement::get_status(guint id, GValue* value) const {
  if (id == active_backend_id)
    g_value_set_string(value, get_backend_name(pool_.get_active_backend()));
  if (id == dropped_id) g_value_set_uint64(value, drop_policy_.get_count());
}

GstStateChangeReturn TransformElement::change_state(GstStateChange change) {
  // Deactivating the pads waits for the streaming thread, which may be waiting for a buffer.
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY) pool_.set_flushing(true);
  return GObjectType::get_parent_class()->parent_class.change_state(&element_->element, change);
}

bool TransformElement::start() {
  properties_.publish();
  properties_.clear_conversions();
  pool_.set_flushing(false);
  reporter_.clear_error();
  drop_policy_.reset();
  orientation_.reset();
  had_output_ = had_empty_input_ = false;
  load_settings();
  check_backend_available(read_memory_settings(settings_));
  return true;
}

bool TransformElement::stop() {
  is_ready_ = false;
  has_seen_caps_ = false;
  pending_.reset();
  processor_.reset();
  input_caps_.reset();
  input_ = {};
  next_model_.reset();
  properties_.clear_conversions();
  workspace_ = {};
  thread_pool_.stop();
  pool_.stop();
  return true;
}

void TransformElement::load_settings() {
  settings_ = properties_.get_published();
  with_error_code(GST_LIBRARY_ERROR_SETTINGS, [&] {
    read_memory_settings(settings_);
    settings_[property::input_layout];
    settings_[property::n_threads];
    if (GST_IS_VIDEO_DIRECTION(element_))
      video_direction_ = settings_[property::video_direction].value_or(GST_VIDEO_ORIENTATION_AUTO);
    if (spec_.validate_config != nullptr) spec_.validate_config({settings_, {}, {}});
  });
}

bool TransformElement::handle_sink_event(GstEvent* event) {
  switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_FLUSH_START:
      pool_.set_flushing(true);
      break;
    case GST_EVENT_FLUSH_STOP:
      pending_.reset();
      pool_.set_flushing(false);
      break;
    case GST_EVENT_STREAM_START:
      orientation_.reset();
      update_orientation();
      break;
    case GST_EVENT_TAG:
      event = handle_tags(own(event)).release();
      break;
    case GST_EVENT_CUSTOM_DOWNSTREAM_STICKY:
      if (auto model = ModelInfo::parse_event(event); model && spec_.reads_model_context) {
        // The Processor sends its own.
        next_model_ = std::move(model);
        own(event).reset();
        return true;
      }
      break;
    case GST_EVENT_SEGMENT:
      // A stream that starts with no caps is bytes, if the element reads those.
      if (const auto bytes = own(gst_caps_new_empty_simple("application/octet-stream"));
          !input_caps_ && matches_template(bytes.get())) {
        gst_pad_send_event(element_->sinkpad, gst_event_new_caps(bytes.get()));
      }
      break;
    case GST_EVENT_EOS:
      pending_.reset();
      if (processor_ && had_empty_input_ && !had_output_)
        reporter_.post_warning(GST_STREAM_ERROR_FAILED, Error(processor_->describe_empty_stream()));
      reporter_.run_and_report([&] { drop_policy_.check_end_of_stream(); });
      break;
    default:
      break;
  }
  return GObjectType::get_parent_class()->sink_event(element_, event);
}

Owned<GstEvent> TransformElement::handle_tags(Owned<GstEvent> event) {
  // The tag of a tensor stream does not apply. Before caps, the input may still be video.
  const bool may_be_video =
      input_caps_ ? frame_from_caps_.has_value()
                  : matches_template(own(gst_caps_new_empty_simple(video_media)).get());
  const bool is_explicit = properties_.get_published().has(property::video_direction);
  const auto has_orientation = capture_error(
      [&] { return may_be_video && orientation_.read_tags(event.get(), element_->sinkpad); });
  if (!has_orientation && !is_explicit)
    reporter_.post_warning(GST_STREAM_ERROR_FORMAT, has_orientation.error());
  update_orientation();
  return has_orientation.value_or(false) && !is_explicit ? reset_orientation_tag(event.get())
                                                         : std::move(event);
}

void TransformElement::update_orientation() {
  if (frame_from_caps_)
    frame_from_caps_->spec.orientation = orientation_.resolve_orientation(video_direction_);
}

}  // namespace tessera::gst
