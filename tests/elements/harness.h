// GstHarness around a launch line, with a bus.
#pragma once

#include <gst/check/gstharness.h>

#include "elements/buffers.h"

namespace tessera::test {

/// False for an element of an optional plugin that this build lacks.
inline bool has_element(const char* name) { return own(gst_element_factory_find(name)) != nullptr; }

class Harness {
 public:
  /// `launch` is one element or a chain, which may start with a source. It is playing at once.
  /// Empty `output_caps` take anything; with empty `input_caps`, nothing is sent yet.
  explicit Harness(const std::string& launch, const std::string& input_caps = {},
                   const std::string& output_caps = {});
  Harness(const Harness&) = delete;
  Harness& operator=(const Harness&) = delete;
  ~Harness();

  /// If the change to PAUSED failed, pushes fail and only the bus can be read.
  bool has_failed_to_start() const { return has_failed_to_start_; }
  GstHarness* raw() const { return harness_; }
  /// The one called `name`; by default, the first of the chain.
  GstElement* element(const char* name = nullptr) const;
  /// On element(), as gst-launch-1.0 would.
  void set(const char* property, const std::string& value) const;
  std::string get(const char* property) const;

  /// Sends them, and a segment.
  void set_input_caps(const std::string& caps);
  /// Through `state` and back to playing, with a new stream.
  void restart(const std::string& input_caps, GstState state = GST_STATE_NULL);
  void flush();
  bool send(GstEvent* event) const { return gst_harness_push_event(harness_, event); }

  GstFlowReturn push(Buffer buffer) const;
  /// Waits for a buffer, and fails with the bus's errors if none can come.
  Buffer pull();
  /// Pushes one buffer, which must go through, and pulls one.
  Buffer convert(Buffer buffer);
  template <typename Out = uint8_t, typename In>
  std::vector<Out> convert(const std::vector<In>& values) {
    return read_as<Out>(convert(make_buffer(values)));
  }
  size_t count_queued_buffers() const { return gst_harness_buffers_in_queue(harness_); }
  /// The events of `type` that came out since the last call. Others are discarded.
  std::vector<Owned<GstEvent>> take_events(GstEventType type) const;

  Owned<GstCaps> output_caps() const { return own(gst_pad_get_current_caps(harness_->sinkpad)); }
  /// As text; empty if the output caps lack it.
  std::string field(const char* name) const;
  /// `expected` holds name=value pairs, parted by spaces. "media" is the media type.
  void expect_fields(std::string_view expected) const;

  /// These hand over what was posted since their last call.
  std::vector<std::string> take_errors();
  std::vector<std::string> take_warnings();
  std::vector<Owned<GstMessage>> take_error_messages();
  std::vector<Owned<GstMessage>> take_element_messages();
  /// Fails unless there is exactly one error, which holds each of `words`.
  void expect_one_error(const std::vector<std::string>& words);
  /// `buffer` must give that, and no output, however often it is pushed.
  void expect_rejection(const Buffer& buffer, const std::vector<std::string>& words);

 private:
  std::vector<Owned<GstMessage>> take(GstMessageType type);

  std::string launch_;
  Owned<GstBus> bus_;
  Owned<GstElement> bin_;
  GstHarness* harness_ = nullptr;
  bool has_failed_to_start_ = false;
  std::vector<Owned<GstMessage>> messages_;
};

}  // namespace tessera::test
