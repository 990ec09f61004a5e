// What every element must survive.
#include <future>
#include <set>
#include <thread>

#include "elements/fixtures.h"
#include "memory/map.h"

namespace tessera::test {
namespace {

using namespace std::chrono_literals;

/// Makes `name` a test that runs its body for each fixture.
#define FOR_EACH_FIXTURE(name)                             \
  void name##_of(const ElementFixture& fixture);           \
  TEST(name) {                                             \
    for (const ElementFixture& fixture : get_fixtures()) { \
      try {                                                \
        name##_of(fixture);                                \
      } catch (const Error& error) {                       \
        throw_error(fixture.launch, ": ", error.what());   \
      }                                                    \
    }                                                      \
  }                                                        \
  void name##_of(const ElementFixture& fixture)

void expect_frame(Harness& harness, const ElementFixture& fixture, int stream, int index) {
  const Buffer output = harness.convert(fixture.streams[stream].buffer(index));
  EXPECT(GST_BUFFER_PTS(output.get()) == to_timestamp(index));
  EXPECT(GST_BUFFER_DURATION(output.get()) == GST_SECOND);
  EXPECT(read_as(output) == fixture.expected(stream), "frame ", index);
}

bool has_pool(const Harness& harness) {
  return g_object_class_find_property(G_OBJECT_GET_CLASS(harness.element()), "max-buffers") !=
         nullptr;
}

std::string from_test_source(const ElementFixture& fixture, std::string_view between = {}) {
  return text::concat(
      "videotestsrc name=source ! video/x-raw,format=RGB,width=8,height=4,framerate=1/1 ! ",
      fixture.upstream_launch, fixture.upstream_launch.empty() ? "" : " ! ", between,
      fixture.launch);
}

/// As a preset does.
void write_back_properties(GstElement* element) {
  guint count = 0;
  GParamSpec** specs = g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &count);
  for (const GParamSpec* spec : std::span(specs, count)) {
    if ((spec->flags & G_PARAM_WRITABLE) == 0 || spec->owner_type == GST_TYPE_OBJECT) continue;
    GValue value = G_VALUE_INIT;
    g_object_get_property(G_OBJECT(element), spec->name, &value);
    g_object_set_property(G_OBJECT(element), spec->name, &value);
    g_value_unset(&value);
  }
  g_free(static_cast<void*>(specs));
}

/// Pushes a buffer from another thread, and checks that it is still waiting a moment later.
std::future<GstFlowReturn> push_and_wait(Harness& harness, const ElementFixture& fixture) {
  auto flow =
      std::async(std::launch::async, [&] { return harness.push(fixture.streams[0].buffer(1)); });
  EXPECT(flow.wait_for(50ms) == std::future_status::timeout);
  return flow;
}

/// A fixture is one stream in and one out. The suites batching and batch_faults test the others.
bool has_request_pads(GstElementFactory* factory) {
  for (const GList* item = gst_element_factory_get_static_pad_templates(factory); item != nullptr;
       item = item->next) {
    if (static_cast<GstStaticPadTemplate*>(item->data)->presence == GST_PAD_REQUEST) return true;
  }
  return false;
}

TEST(every_element_has_a_fixture) {
  // These never map a frame, and the suites annotate, bins and track cover them.
  std::set<std::string> names{"annotate", "classify", "detect", "resultjson", "segment", "track"};
  for (const ElementFixture& fixture : get_fixtures())
    names.emplace(text::split(fixture.launch, " ")[0]);
  GList* features = nullptr;
  for (const char* plugin : {"tessera", "tesseraonnx", "tesseraoverlay"}) {
    features = g_list_concat(features,
                             gst_registry_get_feature_list_by_plugin(gst_registry_get(), plugin));
  }
  for (const GList* item = features; item != nullptr; item = item->next) {
    if (!GST_IS_ELEMENT_FACTORY(item->data) || has_request_pads(GST_ELEMENT_FACTORY(item->data)))
      continue;
    EXPECT(names.erase(GST_OBJECT_NAME(item->data)) == 1, GST_OBJECT_NAME(item->data));
  }
  gst_plugin_feature_list_free(features);
  EXPECT(names.empty());
}

FOR_EACH_FIXTURE(works_again_after_each_state_cycle) {
  Harness harness(fixture.launch);
  for (int cycle = 0; cycle < 6; ++cycle) {
    harness.restart(fixture.streams[cycle % 2].caps, cycle % 3 ? GST_STATE_READY : GST_STATE_NULL);
    expect_frame(harness, fixture, cycle % 2, cycle);
    gst_element_set_state(harness.element(), GST_STATE_PAUSED);
    expect_frame(harness, fixture, cycle % 2, cycle + 1);
  }
  EXPECT(harness.take_errors().empty() && harness.take_warnings().empty());
}

FOR_EACH_FIXTURE(loses_no_frame_when_the_caps_change) {
  Harness harness(fixture.launch);
  for (int index = 0; index < 8; ++index) {
    const int stream = index / 2 % 2;
    harness.set_input_caps(fixture.streams[stream].caps);
    expect_frame(harness, fixture, stream, index);
  }
}

FOR_EACH_FIXTURE(passes_gaps_and_eos_and_works_after_a_flush) {
  Harness harness(fixture.launch, fixture.streams[0].caps);
  expect_frame(harness, fixture, 0, 0);
  EXPECT(harness.send(gst_event_new_gap(GST_SECOND, GST_SECOND)));
  EXPECT(harness.take_events(GST_EVENT_GAP).size() == 1);
  expect_frame(harness, fixture, 0, 2);
  EXPECT(harness.send(gst_event_new_eos()) && harness.take_events(GST_EVENT_EOS).size() == 1);
  harness.flush();
  expect_frame(harness, fixture, 0, 0);
  EXPECT(harness.take_errors().empty());
}

FOR_EACH_FIXTURE(ends_an_empty_stream) {
  Harness harness(fixture.launch, fixture.streams[0].caps);
  EXPECT(harness.send(gst_event_new_eos()) && harness.take_events(GST_EVENT_EOS).size() == 1);
  EXPECT(harness.take_errors().empty());
}

FOR_EACH_FIXTURE(follows_flushing_seeks) {
  Harness harness(from_test_source(fixture, "queue max-size-buffers=2 ! "));
  harness.pull();
  for (const GstClockTime from : {1'000'000 * GST_SECOND, 3'000'000 * GST_SECOND}) {
    EXPECT(gst_harness_push_upstream_event(
        harness.raw(),
        gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SEEK_TYPE_SET, from,
                           GST_SEEK_TYPE_SET, from + 3 * GST_SECOND)));
    GstClockTime time = 0;
    while (time < from) time = GST_BUFFER_PTS(harness.pull().get());
    EXPECT(time == from && GST_BUFFER_PTS(harness.pull().get()) == from + GST_SECOND);
  }
}

FOR_EACH_FIXTURE(gives_every_frame_behind_a_tee_and_a_queue) {
  Harness harness(text::concat("tee name=t ! queue ! ", fixture.launch,
                               " ! fakesink async=false t. ! queue ! ", fixture.launch),
                  fixture.streams[0].caps);
  for (int index = 0; index < 20; ++index) harness.push(fixture.streams[0].buffer(index));
  const Bytes expected = fixture.expected();
  for (int index = 0; index < 20; ++index) {
    const Buffer output = harness.pull();
    EXPECT(GST_BUFFER_PTS(output.get()) == to_timestamp(index) && read_as(output) == expected);
  }
}

FOR_EACH_FIXTURE(each_frame_is_whole_while_another_thread_sets_properties) {
  if (fixture.property.empty()) return;
  std::set<Bytes> expected;
  for (const std::string& value : fixture.values) {
    expected.insert(fixture.expected(0, text::concat(" ", fixture.property, "=", value)));
  }
  EXPECT(expected.size() == 2);
  Harness harness(fixture.launch, fixture.streams[0].caps);
  harness.set(fixture.property.c_str(), fixture.values[0]);
  const std::jthread setter([&](const std::stop_token& stop) {
    for (size_t iteration = 0; !stop.stop_requested(); ++iteration) {
      harness.set(fixture.property.c_str(), fixture.values[iteration % 2]);
      std::this_thread::sleep_for(20us);
    }
  });
  std::set<Bytes> seen;
  for (int index = 0; index < 200 || seen.size() < 2; ++index) {
    const Buffer output = harness.convert(fixture.streams[0].buffer(index));
    EXPECT(GST_BUFFER_PTS(output.get()) == to_timestamp(index));
    EXPECT(expected.contains(*seen.insert(read_as(output)).first));
  }
}

FOR_EACH_FIXTURE(writing_back_every_property_changes_nothing) {
  Harness harness(fixture.launch, fixture.streams[0].caps);
  write_back_properties(harness.element());
  expect_frame(harness, fixture, 0, 0);
}

TEST(written_back_properties_still_come_from_downstream_or_the_model) {
  const std::string caps = video_caps("RGB", 8, 6);
  for (const auto& [launch, downstream] :
       {std::pair("preproc",
                  "other/"
                  "tensors,dimensions=3:5:5:1,types=int8,scale=0.0079,zero-point=-1,mean=0.5,std=0."
                  "5,channel-order=bgr"),
        {"preproc width=5 height=5 resize=crop type=int8", ""},
        {"preproc model=" TESSERA_SOURCE_DIR "/examples/detector_mpk.json", ""},
        {"histogram", "other/tensors,dimensions=4:3:1"}}) {
    Harness harness(launch, caps, downstream);
    const Bytes expected = harness.convert(noise(144));
    write_back_properties(harness.element());
    EXPECT(harness.convert(noise(144)) == expected, launch);
  }
}

FOR_EACH_FIXTURE(honors_downstream_allocation_params) {
  if (!fixture.allocates_output) return;
  Harness harness(fixture.launch);
  const GstAllocationParams params{GST_MEMORY_FLAG_ZERO_PADDED, 1023, 0, 100, {}};
  gst_harness_set_propose_allocator(harness.raw(), nullptr, &params);
  harness.set_input_caps(fixture.streams[0].caps);
  const Buffer output = harness.convert(fixture.streams[0].buffer());
  GstMemory* memory = gst_buffer_peek_memory(output.get(), 0);
  EXPECT(memory->maxsize >= memory->offset + memory->size + 100);
  EXPECT(reinterpret_cast<uintptr_t>(gst::Map(memory, GST_MAP_READ).bytes().data()) % 1024 == 0);
}

FOR_EACH_FIXTURE(restarts_after_an_error) {
  if (fixture.is_in_place) return;
  Harness harness(fixture.launch, fixture.streams[0].caps);
  // Enough of these end a stream of video too.
  for (int index = 0; index < 30 && harness.push(make_buffer(ramp(13))) == GST_FLOW_OK;) ++index;
  harness.expect_one_error({});
  harness.restart(fixture.streams[0].caps);
  expect_frame(harness, fixture, 0, 0);
}

FOR_EACH_FIXTURE(propagates_a_downstream_error_upstream) {
  Harness harness(fixture.launch + " ! identity error-after=2", fixture.streams[0].caps);
  expect_frame(harness, fixture, 0, 0);
  EXPECT(harness.push(fixture.streams[0].buffer(1)) == GST_FLOW_ERROR);
  harness.expect_one_error({"Failed after iterations"});
}

FOR_EACH_FIXTURE(flush_or_stop_unblocks_a_blocked_push) {
  for (const bool stops : {false, true}) {
    Harness harness(fixture.launch + " ! identity name=gate", fixture.streams[0].caps);
    const auto gate = own(gst_element_get_static_pad(harness.element("gate"), "sink"));
    gst_pad_add_probe(gate.get(),
                      GstPadProbeType(GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_BUFFER),
                      nullptr, nullptr, nullptr);
    auto flow = push_and_wait(harness, fixture);
    if (stops) {
      gst_element_set_state(harness.raw()->element, GST_STATE_NULL);
    } else {
      harness.send(gst_event_new_flush_start());
    }
    EXPECT(flow.get() == GST_FLOW_FLUSHING && harness.take_errors().empty());
  }
}

FOR_EACH_FIXTURE(a_wait_for_the_pool_ends_on_a_return_a_flush_or_a_stop) {
  Harness harness(fixture.launch, fixture.streams[0].caps);
  if (!has_pool(harness)) return;
  harness.set("max-buffers", "1");
  Buffer held = harness.convert(fixture.streams[0].buffer());

  auto flow = push_and_wait(harness, fixture);
  held.reset();
  EXPECT(flow.get() == GST_FLOW_OK);
  held = harness.pull();

  flow = push_and_wait(harness, fixture);
  harness.send(gst_event_new_flush_start());
  EXPECT(flow.get() == GST_FLOW_FLUSHING);
  harness.flush();

  flow = push_and_wait(harness, fixture);
  gst_element_set_state(harness.element(), GST_STATE_NULL);
  EXPECT(flow.get() == GST_FLOW_FLUSHING && harness.take_errors().empty());
}

TEST(a_long_wait_for_the_pool_gives_one_warning) {
  const ElementFixture fixture = get_fixtures()[0];
  Harness harness(fixture.launch + " max-buffers=1", fixture.streams[0].caps);
  Buffer held = harness.convert(fixture.streams[0].buffer());
  auto flow = push_and_wait(harness, fixture);
  std::vector<std::string> warnings;
  while ((warnings = harness.take_warnings()).empty()) std::this_thread::sleep_for(10ms);
  EXPECT(warnings.size() == 1 && warnings[0].contains("max-buffers=1"), warnings[0]);
  held.reset();
  EXPECT(flow.get() == GST_FLOW_OK && harness.take_warnings().empty());
}

FOR_EACH_FIXTURE(a_buffer_outlives_its_element) {
  const Buffer held =
      Harness(fixture.launch, fixture.streams[0].caps).convert(fixture.streams[0].buffer());
  EXPECT(read_as(held) == fixture.expected());
}

FOR_EACH_FIXTURE(reuses_its_output_memory) {
  Harness harness(fixture.launch, fixture.streams[0].caps);
  if (!has_pool(harness)) return;
  for (int index = 0; index < 3; ++index) {
    const Buffer output = harness.convert(fixture.streams[0].buffer(index));
    auto* memory = GST_MINI_OBJECT(gst_buffer_peek_memory(output.get(), 0));
    const GQuark mark = g_quark_from_static_string("seen");
    EXPECT((gst_mini_object_get_qdata(memory, mark) != nullptr) == (index > 0));
    gst_mini_object_set_qdata(memory, mark, &harness, nullptr);
  }
  EXPECT(harness.get("active-backend") == "host" && harness.get("qos") == "false");
}

FOR_EACH_FIXTURE(keeps_metas_with_no_tags_and_holds_no_input) {
  Harness harness(fixture.launch, fixture.streams[0].caps);
  const Buffer input = fixture.streams[0].buffer();
  GstCustomMeta* meta = gst_buffer_add_custom_meta(input.get(), "TesseraGeometryMeta");
  gst_structure_set(gst_custom_meta_get_structure(meta), "count", G_TYPE_INT, 1, nullptr);
  const auto clock = own(gst_caps_new_empty_simple("timestamp/x-ntp"));
  gst_buffer_add_reference_timestamp_meta(input.get(), clock.get(), 5, 6);
  const Buffer output = harness.convert(gst::ref(input.get()));
  // tensorview's output is a new image.
  if (fixture.launch != "tensorview") expect_values(geometry(output, "count"), {1});
  EXPECT(gst_buffer_get_reference_timestamp_meta(output.get(), clock.get())->timestamp == 5);
  EXPECT(gst_buffer_is_writable(input.get()));
}

FOR_EACH_FIXTURE(proposes_video_and_crop_metas) {
  const Stream& stream = fixture.streams[0];
  if (!stream.caps.starts_with("video/") || fixture.is_in_place) return;
  const Harness harness(fixture.launch, stream.caps);
  const auto caps = own(gst_caps_from_string(stream.caps.c_str()));
  const auto query = own(gst_query_new_allocation(caps.get(), TRUE));
  EXPECT(gst_pad_peer_query(harness.raw()->srcpad, query.get()));
  EXPECT(gst_query_find_allocation_meta(query.get(), GST_VIDEO_META_API_TYPE, nullptr));
  EXPECT(gst_query_find_allocation_meta(query.get(), GST_VIDEO_CROP_META_API_TYPE, nullptr));
}

}  // namespace
}  // namespace tessera::test
