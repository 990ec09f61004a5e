// One element, with nothing around it to take time.
#pragma once

#include <gst/gst.h>

#include <filesystem>
#include <functional>
#include <span>

#include "core/owned.h"
#include "tessera/tensor/error.h"

namespace tessera::bench {

class ElementRunner {
 public:
  /// `on_output` is called for each output buffer.
  ElementRunner(
      const std::string& launch_line, const std::string& caps,
      std::function<void()> on_output = [] {})
      : on_output_(std::move(on_output)),
        element_(gst::ref(gst_parse_bin_from_description_full(
            launch_line.c_str(), TRUE, nullptr, GST_PARSE_FLAG_NO_SINGLE_ELEMENT_BINS, nullptr))),
        sink_(gst::own(gst_element_get_static_pad(element_.get(), "sink"))) {
    gst_pad_add_probe(
        gst::own(gst_element_get_static_pad(element_.get(), "src")).get(),
        GST_PAD_PROBE_TYPE_BUFFER,
        [](GstPad*, GstPadProbeInfo* info, void* callback) {
          gst_buffer_unref(GST_PAD_PROBE_INFO_BUFFER(info));
          (*static_cast<std::function<void()>*>(callback))();
          return GST_PAD_PROBE_HANDLED;
        },
        &on_output_, nullptr);
    gst_element_set_state(element_.get(), GST_STATE_PLAYING);
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    gst_pad_send_event(sink_.get(), gst_event_new_stream_start("benchmark"));
    gst_pad_send_event(sink_.get(),
                       gst_event_new_caps(gst::own(gst_caps_from_string(caps.c_str())).get()));
    gst_pad_send_event(sink_.get(), gst_event_new_segment(&segment));
  }
  ElementRunner(const ElementRunner&) = delete;
  ElementRunner& operator=(const ElementRunner&) = delete;
  ~ElementRunner() { gst_element_set_state(element_.get(), GST_STATE_NULL); }

  GstElement* get_element() const { return element_.get(); }
  /// Takes the reference to `buffer`.
  void push_buffer(GstBuffer* buffer) const {
    if (const GstFlowReturn flow = gst_pad_chain(sink_.get(), buffer); flow != GST_FLOW_OK)
      throw_error(GST_OBJECT_NAME(element_.get()), " returned ", gst_flow_get_name(flow));
  }

 private:
  std::function<void()> on_output_;
  gst::Owned<GstElement> element_;
  gst::Owned<GstPad> sink_;
};

/// Starts GStreamer, with the plugin of this build.
inline void load_plugin() {
  gst_init(nullptr, nullptr);
  const auto plugin =
      std::filesystem::canonical("/proc/self/exe").parent_path() / "../../../gst/libgsttessera.so";
  if (!gst::own(gst_plugin_load_file(plugin.c_str(), nullptr)))
    throw_error("cannot load ", plugin.string());
}

inline GstMemory* wrap_memory(std::span<std::byte> bytes) {
  return gst_memory_new_wrapped(GST_MEMORY_FLAG_READONLY, bytes.data(), bytes.size(), 0,
                                bytes.size(), nullptr, nullptr);
}

}  // namespace tessera::bench
