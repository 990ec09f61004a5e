// What tensorbatch and tensorunbatch do to tensors, caps, metas and sticky events.
#include "core/model_info.h"
#include "elements/batch_rig.h"
#include "elements/harness.h"
#include "elements/tensorbatch_events.h"
#include "memory/non_temporal_copy.h"

namespace tessera::test::batching {
namespace {

using Camera = BatchRig::Camera;

std::string get_caps_text(GstPad* pad) {
  return own(gst_caps_to_string(own(gst_pad_get_current_caps(pad)).get())).get();
}

std::string get_batch_field(const BatchRig& rig, const char* field) {
  const auto caps =
      own(gst_pad_get_current_caps(own(gst_element_get_static_pad(rig.batch.get(), "src")).get()));
  return gst_structure_get_string(gst_caps_get_structure(caps.get(), 0), field);
}

void expect_words(const std::string& message, std::initializer_list<const char*> words) {
  for (const char* word : words) EXPECT(message.contains(word), message, " lacks ", word);
}

TEST(a_batch_has_the_bytes_that_quanttess_gives_for_all_its_images) {
  for (const char* settings :
       {"type=float32 layout=NHWC", "type=int8 scale=1 layout=NCHW16c", "type=float16 layout=HWCN",
        "type=int8 scale=1 layout=CNHW", "type=int8 scale=1 layout=NCHW2n4c",
        "type=int16 scale=1 layout=mla:2x2x3", "type=bfloat16 layout=mla-cblock:1x2x3",
        "type=float16 layout=tenstorrent", "type=int4 scale=1 layout=NHWC",
        "type=int4 scale=1 layout=HNWC", "type=mxfp6e3m2 layout=NHWC32c",
        "type=mxint8 layout=NHWC32c", "type=mxfp4 layout=HNWC32c"}) {
    constexpr int image_count = 3;
    constexpr size_t image_size = 3 * 5 * 3;
    Floats values(image_count * image_size);
    for (size_t index = 0; index < values.size(); ++index) values[index] = index * 5 % 13 - 6.0F;
    const std::string launch = text::concat("quanttess check-range=false ", settings);
    Harness single(launch, tensor_caps("3:5:3:1", "float32", ",layout=NHWC"));
    Harness whole(launch, tensor_caps("3:5:3:3", "float32", ",layout=NHWC"));

    BatchRig rig("");
    std::vector<Camera*> cameras;
    std::vector<Bytes> images;
    for (int index = 0; index < image_count; ++index) {
      cameras.push_back(&rig.add_camera(index));
      images.push_back(single.convert(
          Floats(values.begin() + index * image_size, values.begin() + (index + 1) * image_size)));
    }
    for (const Camera* camera : cameras) {
      camera->start(get_caps_text(single.raw()->sinkpad));
      camera->push(make_buffer(images[camera->index]), 0);
    }
    rig.wait_until([&] { return cameras.back()->count_buffers() == 1; });
    EXPECT(read_as(rig.batches[0]) == whole.convert(values), settings);
    EXPECT(get_batch_field(rig, "dimensions") == whole.field("dimensions"), settings);
    for (const Camera* camera : cameras) {
      EXPECT(read_as(camera->get_buffers().at(0)) == images[camera->index], settings);
      const auto caps = own(gst_pad_get_current_caps(camera->output.get()));
      EXPECT(gst_caps_is_equal(caps.get(), single.output_caps().get()),
             get_caps_text(camera->output.get()));
    }
  }
}

TEST(images_share_the_memory_of_a_batch_that_returns_to_its_pool) {
  BatchRig rig("max-buffers=1");
  const std::array cameras{&rig.add_camera(0), &rig.add_camera(1)};
  for (const Camera* camera : cameras) camera->start(tensor_caps("4:1,1", "uint8,int16"));
  for (int frame = 0; frame < 3; ++frame) {
    for (const Camera* camera : cameras)
      camera->push(make_buffer(noise(6, frame + camera->index)), frame);
    rig.wait_until([&] { return cameras[1]->count_buffers() == 1; });
    for (Camera* camera : cameras) {
      const Buffer image = std::move(camera->get_buffers().at(0));
      EXPECT(read_as(image) == noise(6, frame + camera->index));
      EXPECT(gst_buffer_n_memory(image.get()) == 2);
      EXPECT(get_address(image.get()) == rig.batch_addresses[0] + 4 * camera->index);
      // The mark would be absent from a reallocated memory.
      auto* parent = GST_MINI_OBJECT(gst_buffer_peek_memory(image.get(), 0)->parent);
      const GQuark mark = g_quark_from_static_string("test-mark");
      if (frame == 0) gst_mini_object_set_qdata(parent, mark, &rig, nullptr);
      EXPECT(gst_mini_object_get_qdata(parent, mark) == &rig);
      rig.wait_until([&] { return camera->received.clear(), true; });
    }
  }
}

TEST(a_batch_of_one_is_not_copied_unless_that_could_exhaust_a_pool) {
  for (const bool is_bounded : {false, true}) {
    const std::string caps = video_caps("RGB", 16, 16);
    Harness preproc(text::concat("preproc width=8 height=8 max-buffers=", is_bounded ? 1 : 0),
                    caps);
    BatchRig rig("");
    const Camera& camera = rig.add_camera(0);
    std::vector<Bytes> expected;
    // The camera's output keeps every image.
    for (size_t frame = 0; frame < 3; ++frame) {
      Buffer input = preproc.convert(make_buffer(noise(frame_bytes(caps), frame + 1)));
      if (frame == 0) camera.start(get_caps_text(preproc.raw()->sinkpad));
      const uint8_t* const address = get_address(input.get());
      expected.push_back(read_as(input));
      camera.push(std::move(input), frame);
      rig.wait_until([&] { return camera.count_buffers() == frame + 1; });
      EXPECT((get_address(camera.get_buffers()[frame].get()) == address) != is_bounded, frame);
    }
    for (size_t frame = 0; const Buffer& image : camera.get_buffers()) {
      EXPECT(read_as(image) == expected[frame] && GST_BUFFER_PTS(image.get()) == frame, frame);
      expect_values(geometry(image, "source-width"), {16});
      ++frame;
    }
  }
}

TEST(a_non_temporal_copy_writes_exactly_its_range) {
  const Bytes source = noise(300);
  for (size_t offset = 0; offset < 64; offset += 7) {
    for (const size_t size : {0, 1, 63, 64, 65, 128, 299}) {
      Bytes actual(400), expected(400);
      std::copy_n(&source[1], size, &expected[offset]);
      gst::copy_non_temporal(reinterpret_cast<std::byte*>(&actual[offset]),
                             reinterpret_cast<const std::byte*>(&source[1]), size);
      EXPECT(actual == expected, "offset ", offset, ", size ", size);
    }
  }
}

TEST(each_image_gets_its_own_untagged_metas_back) {
  const auto clock = own(gst_caps_new_empty_simple("timestamp/x-ntp"));
  for (const int camera_count : {1, 3}) {
    BatchRig rig("", "quanttess type=float32");
    std::vector<Camera*> cameras(camera_count);
    for (int index = 0; index < camera_count; ++index) cameras[index] = &rig.add_camera(index);
    for (const Camera* camera : cameras) camera->start(tensor_caps("3:2:2:1", "uint8"));
    // Pooled buffers are reused, and only some images have the meta.
    for (int frame = 0; frame < 4; ++frame) {
      const auto has_meta = [&](const Camera* camera) { return (frame + camera->index) % 2 == 0; };
      for (const Camera* camera : cameras) {
        Buffer input = with_crop(make_buffer(ramp(12)), 0, 0, 1, 1);
        if (has_meta(camera))
          gst_buffer_add_reference_timestamp_meta(input.get(), clock.get(), frame, camera->index);
        camera->push(std::move(input), frame);
      }
      rig.wait_until([&] { return cameras.back()->count_buffers() == 1; });
      for (const Camera* camera : cameras) {
        const Buffer image = std::move(camera->get_buffers().at(0));
        const auto* meta = gst_buffer_get_reference_timestamp_meta(image.get(), nullptr);
        EXPECT(gst_buffer_get_n_meta(image.get(), GST_REFERENCE_TIMESTAMP_META_API_TYPE) ==
               has_meta(camera));
        EXPECT(meta == nullptr || (std::cmp_equal(meta->timestamp, frame) &&
                                   std::cmp_equal(meta->duration, camera->index)));
        EXPECT(gst_buffer_get_video_crop_meta(image.get()) == nullptr);
      }
      rig.clear_records();
    }
  }
}

TEST(each_image_gets_its_own_geometry_and_timestamps_back) {
  const std::string small = video_caps("RGB", 20, 10);
  const std::string large = video_caps("NV12", 64, 48, ",framerate=25/1");
  Harness frames("preproc width=8 height=8", small);
  Harness regions("preproc width=8 height=8 batch-size=2", large);
  std::vector<std::vector<Buffer>> inputs(2);
  inputs[0].push_back(frames.convert(make_buffer(noise(frame_bytes(small)))));
  Buffer frame = make_buffer(noise(frame_bytes(large)));
  for (int id = 1; id <= 3; ++id) frame = with_region(std::move(frame), id, 4 * id, 2, 16, 4 * id);
  inputs[1].push_back(regions.convert(std::move(frame)));
  inputs[1].push_back(regions.pull());

  BatchRig rig("batch-size=4", "quanttess type=float32");
  const std::array cameras{&rig.add_camera(0), &rig.add_camera(5)};
  cameras[0]->start(get_caps_text(frames.raw()->sinkpad));
  cameras[1]->start(get_caps_text(regions.raw()->sinkpad));
  rig.wait_until([&] { return cameras[1]->count_events(GST_EVENT_SEGMENT) == 1; });
  for (const int index : {1, 0}) {
    for (const Buffer& input : inputs[index]) {
      auto copy = own(gst_buffer_copy(input.get()));
      GST_BUFFER_DURATION(copy.get()) = 10 + index;
      GST_BUFFER_FLAG_SET(copy.get(), GST_BUFFER_FLAG_MARKER);
      cameras[index]->push(std::move(copy), 100 + index);
    }
  }
  rig.wait_until([&] { return cameras[0]->count_buffers() + cameras[1]->count_buffers() == 4; });
  expect_values(geometry(rig.batches[0], "stream"), {0, 5, 5, 5});
  expect_values(geometry(rig.batches[0], "pts"), {100, 101, 101, 101});
  expect_values(geometry(rig.batches[0], "roi-id"), {-1, 1, 2, 3});
  expect_values(geometry(rig.batches[0], "source-width"), {0});
  for (const int index : {0, 1}) {
    for (size_t image = 0; const Buffer& output : cameras[index]->get_buffers()) {
      const Buffer& input = inputs[index][image / 2];
      for (const char* field : {"source-width", "source-height", "width", "height", "total"})
        expect_values(geometry(output, field), geometry(input, field), 0, field);
      for (const auto& [field, size] : {std::pair("roi-id", 1), {"matrix", 6}, {"content", 4}}) {
        const std::vector<double> all = geometry(input, field);
        const auto first = all.begin() + image % 2 * size;
        expect_values(geometry(output, field), {first, first + size}, 0, field);
      }
      expect_values(geometry(output, "first-index"), {static_cast<double>(image++)});
      EXPECT(GST_BUFFER_PTS(output.get()) == 100U + index &&
             GST_BUFFER_DURATION(output.get()) == 10U + index &&
             GST_BUFFER_FLAG_IS_SET(output.get(), GST_BUFFER_FLAG_MARKER));
    }
  }
  expect_words(get_caps_text(cameras[1]->output.get()), {"3:8:8:1", "25/1"});
}

TEST(preproc_takes_its_settings_from_a_model_with_a_fixed_batch_size) {
  for (const char* settings : {"", "batch-size=3 slice-size=16x16 slice-whole=false"}) {
    Harness harness(text::concat("preproc ", settings, " ! tensorbatch timeout=0 ! ",
                                 "other/tensors,dimensions=12:10:3:4,types=float16 ! identity"),
                    video_caps("RGB", 16, 16));
    const Buffer batch = harness.convert(make_buffer(noise(16 * 16 * 3)));
    harness.expect_fields("dimensions=12:10:3:4 types=float16 layout=NCHW");
    expect_values(geometry(batch, "count"), {1});
  }
}

TEST(the_batch_size_follows_the_pad_count) {
  BatchRig rig("");
  const std::string caps = tensor_caps("3:2:2", "uint8", ",layout=HWC");
  std::vector<Camera*> cameras;
  for (size_t count = 1; count <= 3; ++count) {
    cameras.push_back(&rig.add_camera(static_cast<int>(count)));
    cameras.back()->start(caps);
    for (const Camera* camera : cameras) camera->push(make_buffer(ramp(12)), 0);
    rig.wait_until(
        [&] {
          return cameras[0]->count_buffers() == count && cameras.back()->count_buffers() == 1;
        },
        true);
    EXPECT(get_batch_field(rig, "dimensions") == text::concat("3:2:2:", count));
  }
  EXPECT(cameras[0]->count_events(GST_EVENT_CAPS) == 1);
}

TEST(labels_reach_a_source_pad_that_is_requested_late) {
  BatchRig rig("batch-size=1");
  const Camera& early = rig.add_camera(0);
  Camera& late = rig.add_camera(1, false);
  const gst::ModelInfo model{.labels = {"cat", "dog"}};
  for (const Camera* camera : std::array<const Camera*, 2>{&early, &late})
    camera->start(tensor_caps("1", "uint8"), 77);
  early.send(model.make_event().release());
  early.push(make_buffer(Bytes{1}), 0);
  late.push(make_buffer(Bytes{2}), 0);
  expect_words(rig.pop_message(GST_MESSAGE_WARNING), {"src_1", "not linked"});
  rig.link_output(late);
  late.send(gst_event_new_gap(1, 1));
  rig.wait_until(
      [&] { return late.count_events(GST_EVENT_GAP) == 1 && early.count_buffers() == 1; });
  for (GstPad* pad : {early.output.get(), late.output.get()}) {
    const auto labels = own(gst_pad_get_sticky_event(pad, GST_EVENT_CUSTOM_DOWNSTREAM_STICKY, 0));
    EXPECT(labels && gst::ModelInfo::parse_event(labels.get()) == model);
    const GstSegment* segment = nullptr;
    gst_event_parse_segment(own(gst_pad_get_sticky_event(pad, GST_EVENT_SEGMENT, 0)).get(),
                            &segment);
    EXPECT(segment->time == 77);
  }
}

TEST(upstream_events_and_queries_reach_only_their_own_camera) {
  BatchRig rig("timeout=30");
  const std::array cameras{&rig.add_camera(0), &rig.add_camera(1), &rig.add_camera(2)};
  static std::vector<GstPad*> seeked_pads;
  for (const int index : {1, 2}) {
    GstPad* const input = cameras[index]->input.get();
    gst_pad_set_element_private(input, cameras[index]);
    gst_pad_set_event_function(input, [](GstPad* pad, GstObject*, GstEvent* event) -> gboolean {
      if (GST_EVENT_TYPE(own(event).get()) == GST_EVENT_SEEK) seeked_pads.push_back(pad);
      return TRUE;
    });
    gst_pad_set_query_function(input, [](GstPad* pad, GstObject*, GstQuery* query) -> gboolean {
      const int time = static_cast<Camera*>(gst_pad_get_element_private(pad))->index;
      if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) gst_query_set_latency(query, TRUE, time, -1);
      if (GST_QUERY_TYPE(query) == GST_QUERY_DURATION)
        gst_query_set_duration(query, GST_FORMAT_TIME, time);
      return TRUE;
    });
  }
  GstPad* const output = cameras[2]->output.get();
  // The elements between the two flush whenever a camera restarts after all have ended.
  const auto model_pad = own(gst_element_get_static_pad(rig.batch.get(), "src"));
  const auto flush_model = [&](GstEvent* event) {
    gst_structure_set(gst_event_writable_structure(event), gst::batch::restart_field,
                      G_TYPE_BOOLEAN, TRUE, nullptr);
    gst_pad_push_event(model_pad.get(), event);
  };
  flush_model(gst_event_new_flush_start());
  EXPECT(
      gst_pad_push_event(output, gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                                    GST_SEEK_TYPE_SET, 0, GST_SEEK_TYPE_NONE, 0)));
  flush_model(gst_event_new_flush_stop(FALSE));
  EXPECT(seeked_pads == std::vector{cameras[2]->input.get()});
  gint64 duration = 0;
  EXPECT(gst_pad_peer_query_duration(output, GST_FORMAT_TIME, &duration) && duration == 2);
  const auto query = own(gst_query_new_latency());
  GstClockTime latency = 0;
  EXPECT(gst_pad_peer_query(output, query.get()));
  gst_query_parse_latency(query.get(), nullptr, &latency, nullptr);
  EXPECT(latency == 30 * GST_MSECOND + 2, latency);
}

TEST(a_camera_with_other_tensors_is_an_error_that_names_both_pads) {
  BatchRig rig("batch-size=1");
  const Camera& good = rig.add_camera(3);
  const Camera& bad = rig.add_camera(7);
  EXPECT(good.start(tensor_caps("3:2:2:1", "uint8")));
  EXPECT(!bad.start(tensor_caps("3:4:4:1", "uint8")));
  expect_words(rig.pop_message(GST_MESSAGE_ERROR), {"sink_3", "sink_7", "3:2:2:1", "3:4:4:1"});
  EXPECT(bad.push(make_buffer(ramp(48)), 0) == GST_FLOW_NOT_NEGOTIATED);
  EXPECT(good.push(make_buffer(ramp(11)), 0) == GST_FLOW_ERROR);
  expect_words(rig.pop_message(GST_MESSAGE_ERROR), {"sink_3", "11 bytes", "12"});
  // With no other camera, it may change size, and its queued tensor keeps the old one.
  good.push(make_buffer(ramp(12)), 0);
  EXPECT(good.start(tensor_caps("3:1:1:1", "uint8")));
  good.push(make_buffer(ramp(3)), 1);
  rig.wait_until([&] { return good.count_buffers() == 2; });
  EXPECT(read_as(good.get_buffers()[0]) == ramp(12) && read_as(good.get_buffers()[1]) == ramp(3));
}

TEST(bad_settings_and_models_are_errors_that_name_the_cause) {
  struct Case {
    const char* properties;
    const char* model;
    const char* expected;
  };
  for (const auto& [properties, model, expected] :
       {Case{"timeout=-1", "identity", "timeout is -1"},
        {"batch-size=-2", "identity", "batch-size"},
        {"batch-size=70000", "identity", "limit"},
        {"batch-size=2", "other/tensors,dimensions=3:2:2:4 ! identity", "3:2:2:4"},
        {"batch-size=5", "capssetter caps=\"other/tensors,dimensions=5:2:2:3\"", "has 5 images"}}) {
    if (std::string_view(model).starts_with("capssetter") &&
        !own(gst_element_factory_find("capssetter"))) {
      continue;
    }
    BatchRig rig(properties, model);
    const Camera& camera = rig.add_camera(0);
    camera.start(tensor_caps("3:2:2:1", "uint8"));
    camera.push(make_buffer(ramp(12)), 0);
    expect_words(rig.pop_message(GST_MESSAGE_ERROR), {expected});
  }
  Harness("tensorunbatch ! identity", tensor_caps("3:2:2:1", "uint8"))
      .expect_rejection(make_buffer(ramp(12)), {"TesseraGeometryMeta", "tensorbatch"});
}

TEST(a_pipeline_prerolls_seeks_ends_and_restarts) {
  std::string launch = "tensorbatch name=batch ! queue ! tensorunbatch name=unbatch";
  constexpr std::array frame_counts{3, 20, 9};
  for (int index = 0; index < 3; ++index) {
    launch += text::concat(" videotestsrc num-buffers=", frame_counts[index],
                           " ! video/x-raw,width=", 16 + 8 * index,
                           ",height=16 ! preproc width=8 height=8 ! batch.sink_", index,
                           " unbatch.src_", index, " ! queue ! fakesink name=sink", index);
  }
  const auto pipeline = gst::ref(gst_parse_launch(launch.c_str(), nullptr));
  for (int cycle = 0; cycle < 4; ++cycle) {
    gst_element_set_state(pipeline.get(), GST_STATE_PAUSED);
    const auto wait_for_preroll = [&] {
      EXPECT(gst_element_get_state(pipeline.get(), nullptr, nullptr, 100 * GST_SECOND) ==
             GST_STATE_CHANGE_SUCCESS);
    };
    wait_for_preroll();
    // videotestsrc counts the frames before a seek towards num-buffers.
    const bool seeks = cycle % 2 == 1;
    if (seeks) {
      EXPECT(gst_element_seek_simple(pipeline.get(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, 0));
      wait_for_preroll();
    }
    gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
    const auto message = own(gst_bus_timed_pop_filtered(
        own(gst_element_get_bus(pipeline.get())).get(), 100 * GST_SECOND,
        static_cast<GstMessageType>(GST_MESSAGE_EOS | GST_MESSAGE_ERROR)));
    EXPECT(message && GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_EOS, "cycle ", cycle);
    for (int index = 0; index < 3 && !seeks; ++index) {
      GstStructure* raw = nullptr;
      g_object_get(
          own(gst_bin_get_by_name(GST_BIN(pipeline.get()), text::concat("sink", index).c_str()))
              .get(),
          "stats", &raw, nullptr);
      expect_values(get_numbers(own(raw).get(), "rendered"),
                    {static_cast<double>(frame_counts[index])});
    }
    gst_element_set_state(pipeline.get(), cycle == 1 ? GST_STATE_READY : GST_STATE_NULL);
  }
}

}  // namespace
}  // namespace tessera::test::batching
