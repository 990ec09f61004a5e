// The base of the elements that work on a frame's metas, and never map its pixels.
#pragma once

#include "core/element_type.h"
#include "tessera/tensor/decoding.h"

namespace tessera::gst {

inline constexpr char any_video_caps[] = "video/x-raw(ANY); video/x-bayer(ANY)";

/// `Derived` has handle_frame(GstBuffer*) and handle_video_event(GstEvent*), which take ownership.
template <class Derived>
class VideoElement : public Element {
 public:
  using Parent = GstElement;
  using ParentClass = GstElementClass;
  using GObjectType = ElementType<Derived>;

  static void init_class(GstElementClass* klass) {
    klass->change_state = GObjectType::template call<&Derived::change_state>;
  }

  /// `Derived` has start(), which may throw an Error. It may have unblock_threads() and stop(),
  /// which are called before and after its pads are deactivated.
  GstStateChangeReturn change_state(GstStateChange change) {
    auto& self = static_cast<Derived&>(*this);
    if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
      properties_.publish();
      reporter_.clear_error();
      frame_size_ = {};
      gst_segment_init(&segment_, GST_FORMAT_TIME);
      with_error_code(GST_LIBRARY_ERROR_SETTINGS, [&] { self.start(); });
    }
    if constexpr (requires { self.unblock_threads(); }) {
      if (change == GST_STATE_CHANGE_PAUSED_TO_READY) self.unblock_threads();
    }
    const GstStateChangeReturn result =
        GObjectType::get_parent_class()->change_state(element_, change);
    if constexpr (requires { self.stop(); }) {
      if (change == GST_STATE_CHANGE_PAUSED_TO_READY) self.stop();
    }
    return result;
  }

 private:
  friend Derived;

  /// With `outputs_video`, caps and allocation pass through in both directions.
  VideoElement(GstElement* element, const char* sink_name, bool outputs_video)
      : Element(element),
        element_(element),
        video_pad_(add_pad(sink_name)),
        src_pad_(add_pad("src")) {
    gst_pad_set_chain_function(video_pad_,
                               GObjectType::template call_on_pad<&Derived::handle_frame>);
    gst_pad_set_event_function(video_pad_,
                               GObjectType::template call_on_pad<&Derived::handle_video_event>);
    if (!outputs_video) return;
    GST_OBJECT_FLAG_SET(video_pad_, GST_PAD_FLAG_PROXY_CAPS | GST_PAD_FLAG_PROXY_ALLOCATION);
    GST_OBJECT_FLAG_SET(src_pad_, GST_PAD_FLAG_PROXY_CAPS);
  }

  GstPad* add_pad(const char* name) {
    GstPad* pad = gst_pad_new_from_template(gst_element_get_pad_template(element_, name), name);
    gst_element_add_pad(element_, pad);
    return pad;
  }

  /// Updates `frame_size_` and `segment_`.
  void read_video_event(GstEvent* event) {
    if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) gst_event_copy_segment(event, &segment_);
    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return;
    GstCaps* caps = nullptr;
    gst_event_parse_caps(event, &caps);
    int width = 0;
    int height = 0;
    gst_structure_get(gst_caps_get_structure(caps, 0), "width", G_TYPE_INT, &width, "height",
                      G_TYPE_INT, &height, nullptr);
    frame_size_ = {width, height};
  }

  ImageSize get_frame_size() const {
    if (frame_size_.width < 1 || frame_size_.height < 1) {
      throw_element_error(GST_CORE_ERROR_NEGOTIATION,
                          "a frame came with no caps that give its width and height");
    }
    return frame_size_;
  }

  GstElement* element_;
  GstPad* video_pad_;
  GstPad* src_pad_;
  // For the video's streaming thread.
  ImageSize frame_size_;
  GstSegment segment_{};
};

/// A buffer with the same memory, to which metas may be added.
inline Owned<GstBuffer> make_metas_writable(Owned<GstBuffer> frame) {
  if (gst_buffer_is_writable(frame.get())) return frame;
  auto copy = own(gst_buffer_copy(frame.get()));
  // The pool must not reuse the original while its memory is shared.
  if (frame->pool != nullptr) gst_buffer_add_parent_buffer_meta(copy.get(), frame.get());
  return copy;
}

}  // namespace tessera::gst
