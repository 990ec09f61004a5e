#include "pipeline.h"

#include "support/suite.h"

namespace tessera::test {

using gst::own;

Pipeline::Pipeline(const std::string& description, bool start) {
  const std::string line =
      description + " ! appsink name=sink sync=false max-buffers=1 enable-last-sample=false";
  GError* error = nullptr;
  pipeline_ = gst::ref(gst_parse_launch(line.c_str(), &error));
  if (const auto failure = own(error)) throw_error(line, ": ", failure->message);
  if (start) play();
}

void Pipeline::play() { gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING); }

void Pipeline::stop() { gst_element_set_state(pipeline_.get(), GST_STATE_NULL); }

gst::Owned<GstSample> Pipeline::pull() {
  auto* sink = GST_APP_SINK((*this)["sink"]);
  while (true) {
    auto sample = own(gst_app_sink_try_pull_sample(sink, 20 * GST_MSECOND));
    if (sample) return sample;
    const bool has_ended = gst_app_sink_is_eos(sink);
    throw_bus_error();
    if (has_ended) return nullptr;
  }
}

gst::Owned<GstBuffer> Pipeline::pull_buffer() {
  const auto sample = pull();
  EXPECT(sample, "the stream ended");
  return gst::ref(gst_sample_get_buffer(sample.get()));
}

std::vector<gst::Owned<GstBuffer>> Pipeline::pull_and_hold(size_t count) {
  std::vector<gst::Owned<GstBuffer>> held;
  while (held.size() < count) held.push_back(pull_buffer());
  return held;
}

GstElement* Pipeline::operator[](const char* name) const {
  GstElement* element = gst_bin_get_by_name(GST_BIN(pipeline_.get()), name);
  // The pipeline keeps a reference.
  gst_object_unref(element);
  return element;
}

std::string Pipeline::active_backend() const {
  char* backend = nullptr;
  g_object_get((*this)["op"], "active-backend", &backend, nullptr);
  return own(backend).get();
}

void Pipeline::throw_bus_error() {
  const auto message =
      own(gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline_.get()), GST_MESSAGE_ERROR));
  if (!message) return;
  GError* error = nullptr;
  gst_message_parse_error(message.get(), &error, nullptr);
  throw_error(GST_MESSAGE_SRC_NAME(message.get()), ": ", own(error)->message);
}

std::vector<std::byte> to_bytes(GstBuffer* buffer) {
  std::vector<std::byte> bytes(gst_buffer_get_size(buffer));
  EXPECT(gst_buffer_extract(buffer, 0, bytes.data(), bytes.size()) == bytes.size());
  return bytes;
}

}  // namespace tessera::test
