#include "elements/batch_rig.h"

namespace tessera::test {

const uint8_t* get_address(GstBuffer* buffer) {
  GstMapInfo map;
  EXPECT(gst_buffer_map_range(buffer, 0, 1, &map, GST_MAP_READ));
  const uint8_t* const address = map.data;
  gst_buffer_unmap(buffer, &map);
  return address;
}

void BatchRig::Camera::send_segment(uint64_t id) const {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  segment.time = id;
  send(gst_event_new_segment(&segment));
}

bool BatchRig::Camera::start(const std::string& caps, uint64_t segment_id) const {
  send(gst_event_new_stream_start(text::concat("camera", index).c_str()));
  send(gst_event_new_caps(own(gst_caps_from_string(caps.c_str())).get()));
  send_segment(segment_id);
  return gst_pad_has_current_caps(own(gst_pad_get_peer(input.get())).get());
}

GstFlowReturn BatchRig::Camera::push(Buffer buffer, GstClockTime pts) const {
  GST_BUFFER_PTS(buffer.get()) = pts;
  return gst_pad_push(input.get(), buffer.release());
}

size_t BatchRig::Camera::count_buffers() const {
  return std::ranges::count_if(received, [](const Received& item) { return !!item.buffer; });
}

size_t BatchRig::Camera::count_events(GstEventType type) const {
  return std::ranges::count_if(received, [&](const Received& item) {
    return item.event && GST_EVENT_TYPE(item.event.get()) == type;
  });
}

std::vector<Buffer> BatchRig::Camera::get_buffers() const {
  const std::lock_guard lock(rig->mutex);
  std::vector<Buffer> buffers;
  for (const Received& item : received) {
    if (item.buffer) buffers.push_back(gst::ref(item.buffer.get()));
  }
  return buffers;
}

BatchRig::BatchRig(const std::string& properties, const std::string& model, GstState state) {
  const std::string launch = text::concat("tensorbatch name=batch ", properties, " ! ", model,
                                          " ! tensorunbatch name=unbatch");
  pipeline = gst::ref(gst_parse_launch(launch.c_str(), nullptr));
  batch = own(gst_bin_get_by_name(GST_BIN(pipeline.get()), "batch"));
  unbatch = own(gst_bin_get_by_name(GST_BIN(pipeline.get()), "unbatch"));
  const auto record_batch = [](GstPad*, GstPadProbeInfo* info, void* data) {
    auto& self = *static_cast<BatchRig*>(data);
    std::unique_lock lock(self.mutex);
    self.batches.push_back(own(gst_buffer_copy_deep(GST_PAD_PROBE_INFO_BUFFER(info))));
    self.batch_addresses.push_back(get_address(GST_PAD_PROBE_INFO_BUFFER(info)));
    self.condition_.notify_all();
    self.condition_.wait(lock, [&] { return !self.is_model_blocked_; });
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(own(gst_element_get_static_pad(batch.get(), "src")).get(),
                    GST_PAD_PROBE_TYPE_BUFFER, record_batch, this, nullptr);
  gst_pipeline_use_clock(GST_PIPELINE(pipeline.get()), clock_.get());
  gst_element_set_state(pipeline.get(), state);
}

BatchRig::~BatchRig() {
  set_model_blocked(false);
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
}

BatchRig::Camera& BatchRig::add_camera(int index, bool has_output) {
  Camera& camera = cameras_.emplace(index, Camera{index, this}).first->second;
  if (has_output) link_output(camera);
  link_input(camera);
  return camera;
}

void BatchRig::link_input(Camera& camera) const {
  camera.input = gst::ref(gst_pad_new("camera", GST_PAD_SRC));
  const auto sink =
      own(gst_element_request_pad_simple(batch.get(), text::concat("sink_", camera.index).c_str()));
  gst_pad_set_active(camera.input.get(), TRUE);
  EXPECT(gst_pad_link(camera.input.get(), sink.get()) == GST_PAD_LINK_OK);
}

GstFlowReturn BatchRig::record(GstPad* pad, Received item) {
  auto& camera = *static_cast<Camera*>(gst_pad_get_element_private(pad));
  const std::lock_guard lock(camera.rig->mutex);
  camera.received.push_back(std::move(item));
  camera.rig->condition_.notify_all();
  return camera.flow;
}

void BatchRig::link_output(Camera& camera) const {
  camera.output = gst::ref(gst_pad_new("results", GST_PAD_SINK));
  GstPad* const pad = camera.output.get();
  gst_pad_set_element_private(pad, &camera);
  gst_pad_set_chain_function(pad, [](GstPad* sink, GstObject*, GstBuffer* buffer) {
    return record(sink, {own(buffer), nullptr});
  });
  gst_pad_set_event_function(pad, [](GstPad* sink, GstObject*, GstEvent* event) -> gboolean {
    record(sink, {nullptr, own(event)});
    return TRUE;
  });
  GST_PAD_SET_ACCEPT_TEMPLATE(pad);
  gst_pad_set_active(pad, TRUE);
  const auto src = own(
      gst_element_request_pad_simple(unbatch.get(), text::concat("src_", camera.index).c_str()));
  EXPECT(gst_pad_link(src.get(), pad) == GST_PAD_LINK_OK);
}

void BatchRig::release_input(Camera& camera) const {
  gst_element_release_request_pad(batch.get(), own(gst_pad_get_peer(camera.input.get())).get());
}

void BatchRig::wait_until(const std::function<bool()>& condition, bool advances_clock) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 100s;
  std::unique_lock lock(mutex);
  while (!condition_.wait_for(lock, 200us, condition)) {
    EXPECT(std::chrono::steady_clock::now() < deadline, "the condition was never met");
    if (advances_clock) gst_test_clock_advance_time(get_clock(), 7 * GST_MSECOND);
    if (GstClockID id = gst_test_clock_process_next_clock_id(get_clock())) gst_clock_id_unref(id);
  }
}

void BatchRig::set_model_blocked(bool is_blocked) {
  const std::lock_guard lock(mutex);
  is_model_blocked_ = is_blocked;
  condition_.notify_all();
}

void BatchRig::clear_records() {
  const std::lock_guard lock(mutex);
  batches.clear();
  batch_addresses.clear();
  for (auto& [index, camera] : cameras_) camera.received.clear();
}

std::string BatchRig::pop_message(GstMessageType type) const {
  const auto message = own(gst_bus_timed_pop_filtered(
      own(gst_element_get_bus(pipeline.get())).get(), 100 * GST_SECOND, type));
  EXPECT(message != nullptr);
  Owned<GError> error;
  (type == GST_MESSAGE_ERROR ? gst_message_parse_error : gst_message_parse_warning)(
      message.get(), std::out_ptr(error), nullptr);
  return error->message;
}

}  // namespace tessera::test
