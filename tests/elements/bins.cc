// detect, classify and segment.
#include <fstream>

#include "elements/stand_in_model.h"
#include "meta/result_params.h"
#include "support/onnx_model.h"
#include "support/temporary_directory.h"
#include "tessera/model/model.h"

namespace tessera::test::bins {
namespace {

using Json = nlohmann::json;
constexpr std::array<uint8_t, 3> green{0, 255, 0};
constexpr GstClockTime period = 40 * GST_MSECOND;

struct FileHarness : Harness {
  explicit FileHarness(const std::string& launch, int width = 128, int height = 64)
      : Harness(launch, video_caps("RGB", width, height)), size{width, height} {
    if (!has_failed_to_start()) set_not_live(*this);
  }

  Json run(const std::vector<ColorRect>& rects) {
    return read_json(convert(make_scene(size[0], size[1], rects, frame_count++ * period)), size[0],
                     size[1]);
  }

  std::array<int, 2> size;
  int frame_count = 0;
};

TEST(detect_gives_labelled_boxes_on_the_same_memory) {
  const TemporaryDirectory directory;
  FileHarness harness(
      make_stand_in_bin("detect", "labels=" + directory.write("labels", "red\ngreen\nblue")));
  Buffer input = make_scene(128, 64, {{8, 4, 20, 10}, {100, 40, 28, 24, green}});
  const GstMemory* memory = gst_buffer_peek_memory(input.get(), 0);
  const Buffer output = harness.convert(std::move(input));
  EXPECT(gst_buffer_peek_memory(output.get(), 0) == memory);
  const Json json = read_json(output, 128, 64);
  EXPECT(json == Json::parse(R"({"pts": 0, "state": "fresh", "classes": [], "objects": [
      {"id": 1, "class": 0, "label": "red", "score": 0.875, "box": [8, 4, 28, 14], "classes": []},
      {"id": 2, "class": 1, "label": "green", "score": 0.875, "box": [100, 40, 128, 64], "classes": []}]})"),
         json.dump());
  GstVideoRegionOfInterestMeta* roi = gst::list_rois(output.get())[0];
  EXPECT(roi->x == 8 && roi->y == 4 && roi->w == 20 && roi->h == 10);
  expect_values(get_numbers(gst_video_region_of_interest_meta_get_param(roi, "detection"), "x_max"),
                {28.0 / 128});
}

TEST(boxes_are_in_the_stored_frame_for_each_direction_and_region) {
  for (const char* direction :
       {"identity", "90r", "180", "90l", "horiz", "vert", "ul-lr", "ur-ll"}) {
    for (const char* region : {"", "region=16,0,64,64"}) {
      FileHarness harness(make_stand_in_bin(
          "detect", text::concat(region, " preproc::video-direction=", direction)));
      const Json json = harness.run({{20, 4, 20, 10}});
      EXPECT(json["objects"][0]["box"] == Json({20, 4, 40, 14}), direction, region, json.dump());
    }
  }
}

TEST(follows_new_caps_and_restarts) {
  FileHarness harness(make_stand_in_bin("detect"));
  for (int round = 0; round < 6; ++round) {
    harness.size = {round % 2 == 0 ? 64 : 256, 64};
    const std::string caps = video_caps("RGB", harness.size[0], 64);
    round % 3 == 2 ? harness.restart(caps) : harness.set_input_caps(caps);
    EXPECT(harness.run({{20, 4, 20, 12}})["objects"][0]["box"] == Json({20, 4, 40, 16}), round);
  }
  EXPECT(harness.take_errors().empty() && harness.take_warnings().empty());
}

TEST(interval_skips_frames_and_a_file_loses_none) {
  for (const int interval : {1, 3}) {
    FileHarness harness(make_stand_in_bin("detect", text::concat("interval=", interval)));
    for (int index = 0; index < 40; ++index)
      harness.push(make_scene(128, 64, {{2 * index, 0, 8, 8}},
                              interval == 1 ? index * period : GST_CLOCK_TIME_NONE));
    for (int index = 0; index < 40; ++index) {
      const Json json = read_json(harness.pull(), 128, 64);
      EXPECT(json["state"] == (index % interval == 0 ? "fresh" : "skipped"), index);
      EXPECT(index % interval == 0 ? json["objects"][0]["box"][0] == 2 * index
                                   : json["objects"].empty());
    }
  }
}

TEST(results_stay_on_their_frames_across_flushing_seeks) {
  Harness harness(
      "videotestsrc pattern=ball foreground-color=0xFFFF0000 ! "
      "video/x-raw,format=RGB,width=64,height=64,framerate=1/1 ! " +
      make_stand_in_bin("detect", "! identity sleep-time=1000"));
  const auto pull_frame = [&] {
    const Buffer frame = harness.pull();
    const Bytes pixels = read_as(frame);
    const auto first_red = std::ranges::find_if(pixels, [](uint8_t level) { return level > 200; });
    const Json json = read_json(frame, 64, 64);
    EXPECT(json["objects"][0]["box"][1] == (first_red - pixels.begin()) / (64 * 3), json.dump());
    return GST_BUFFER_PTS(frame.get());
  };
  pull_frame();
  for (GstClockTime start = 100'000 * GST_SECOND; start < 1'000'000 * GST_SECOND;
       start += 100'007 * GST_SECOND) {
    EXPECT(gst_harness_push_upstream_event(
        harness.raw(),
        gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SEEK_TYPE_SET, start,
                           GST_SEEK_TYPE_SET, start + 50 * GST_SECOND)));
    while (pull_frame() < start) continue;
    EXPECT(pull_frame() == start + GST_SECOND);
  }
}

TEST(a_stalled_model_never_starves_a_camera_with_four_buffers) {
  Harness harness(make_stand_in_bin("detect"), video_caps("RGB", 128, 64));
  const auto pool = own(gst_buffer_pool_new());
  GstStructure* config = gst_buffer_pool_get_config(pool.get());
  gst_buffer_pool_config_set_params(config, nullptr, 128 * 64 * 3, 4, 4);
  EXPECT(gst_buffer_pool_set_config(pool.get(), config) &&
         gst_buffer_pool_set_active(pool.get(), TRUE));
  const auto model_pad = own(gst_element_get_static_pad(harness.element("infer"), "src"));
  const gulong stall = gst_pad_add_probe(
      model_pad.get(), GstPadProbeType(GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_BUFFER),
      nullptr, nullptr, nullptr);
  const auto capture = [&](int index) {
    GstBufferPoolAcquireParams params{};
    params.flags = GST_BUFFER_POOL_ACQUIRE_FLAG_DONTWAIT;
    GstBuffer* frame = nullptr;
    EXPECT(gst_buffer_pool_acquire_buffer(pool.get(), &frame, &params) == GST_FLOW_OK, index);
    const Bytes pixels = read_as(make_scene(128, 64, {{index / 2 * 2, 0, 8, 8}}));
    gst_buffer_fill(frame, 0, pixels.data(), pixels.size());
    GST_BUFFER_PTS(frame) = index * period;
    EXPECT(harness.push(own(frame)) == GST_FLOW_OK);
  };
  for (int index = 0; index < 100; ++index) capture(index);
  EXPECT(harness.get("dropped") == "36");
  gst_pad_remove_probe(model_pad.get(), stall);
  for (int index = 0; index < 64; ++index) {
    const Json json = read_json(harness.pull(), 128, 64);
    EXPECT(json["pts"] == index * period && (index > 0 || json["state"] == "fresh"), json.dump());
    EXPECT(json["state"] == "skipped" ? json["objects"].empty()
                                      : json["objects"][0]["box"][0] == index / 2 * 2);
  }
  capture(100);
  const Buffer resumed = harness.pull();
  EXPECT(GST_BUFFER_IS_DISCONT(resumed.get()) || read_json(resumed, 128, 64)["state"] == "fresh");
  gst_buffer_pool_set_active(pool.get(), FALSE);
}

TEST(slices_give_one_box_for_each_object) {
  FileHarness harness(make_stand_in_bin("detect", "slice-size=64x64"), 256, 128);
  // The small box is lost in the whole image, and the large one is cut by the slices.
  const Json json = harness.run({{56, 20, 1, 1}, {100, 40, 96, 48, green}});
  EXPECT(json["objects"].size() == 2, json.dump());
  for (const Json& object : json["objects"])
    EXPECT(
        object["box"] == (object["class"] == 0 ? Json({56, 20, 57, 21}) : Json({100, 40, 196, 88})),
        json.dump());
}

TEST(a_second_stage_adds_classes_or_children_to_its_rois) {
  const std::vector<ColorRect> scene{{8, 8, 32, 32, {250, 0, 0}}, {64, 8, 32, 32, {7, 255, 0}}};
  for (const char* batch : {"", "preproc::batch-size=3"}) {
    FileHarness classifier(text::concat(make_stand_in_bin("detect"), " ! ",
                                        make_stand_in_bin("classify", "roi-type=* decode::k=1 "),
                                        batch));
    const Json json = classifier.run(scene);
    EXPECT(json["classes"].empty() && json["objects"][0]["classes"][0]["class"] == 250 &&
               json["objects"][1]["classes"][0]["class"] == 7,
           json.dump());
    EXPECT(classifier.run({})["state"] == "fresh");
  }
  FileHarness detector(
      text::concat(make_stand_in_bin("detect"), " ! ", make_stand_in_bin("detect", "roi-type=1")));
  const Json objects = detector.run(scene)["objects"];
  EXPECT(objects.size() == 3 && objects[2]["id"] == 3 && objects[2]["parent"] == 2 &&
             objects[2]["box"] == Json({64, 8, 96, 40}),
         objects.dump());
}

TEST(rois_that_all_have_the_id_0_get_their_own_classes) {
  FileHarness harness(
      make_stand_in_bin("classify", "roi-type=thing decode::k=1 preproc::roi-margin=0.1"));
  Buffer frame = make_scene(
      128, 64, {{0, 0, 32, 32, {1, 0, 0}}, {40, 0, 32, 32, {2, 0, 0}}, {80, 0, 32, 32, {3, 0, 0}}});
  for (const int x : {0, 40, 80})
    frame = with_region(std::move(frame), 0, x, 0, 32, 32, x == 0 ? "other" : "thing");
  const Json objects = read_json(harness.convert(std::move(frame)), 128, 64)["objects"];
  EXPECT(objects[0]["classes"].empty() && objects[1]["classes"][0]["class"] == 2 &&
             objects[2]["classes"][0]["class"] == 3,
         objects.dump());
}

TEST(a_class_map_leaves_out_the_letterbox) {
  FileHarness harness(make_stand_in_bin("segment", "preproc::resize=letterbox"));
  const Buffer frame = harness.convert(make_scene(128, 64, {{0, 0, 128, 32, green}}));
  const gst::Mask mask = gst::read_results(frame.get(), {128, 64}).class_map.value();
  EXPECT(mask.width == 64 && mask.height == 32 &&
         mask.matrix == (std::array<double, 6>{2, 0, 0, 0, 2, 0}));
  const auto* classes = static_cast<const uint8_t*>(g_bytes_get_data(mask.pixels.get(), nullptr));
  for (int pixel = 0; pixel < 64 * 32; ++pixel) EXPECT(classes[pixel] == (pixel < 64 * 16), pixel);
}

TEST(wrong_settings_fail_the_change_to_paused) {
  for (const auto& [launch, cause] : std::vector<std::pair<std::string, std::string>>{
           {"detect runtime=nosuchelement", "nosuchelement"},
           {"detect runtime=fakesink", "one input and one output"},
           {make_stand_in_bin("detect", "interval=0"), "interval"},
           {make_stand_in_bin("detect", "threshold=2"), "threshold"},
           {make_stand_in_bin("detect", "annotate::merge-iou=2"), "merge-iou"},
           {make_stand_in_bin("classify", "labels=/no/such/file"), "/no/such/file"},
           {"detect model=" TESSERA_SOURCE_DIR "/examples/detector_mpk.json", "runtime"}}) {
    Harness harness(launch);
    EXPECT(harness.has_failed_to_start(), launch);
    harness.expect_one_error({cause});
  }
}

TEST(a_manifest_and_a_runtime_decode_recorded_mla_output) {
  const std::string manifest = get_test_data_path("mla/yolov8n_int8_mpk.json");
  ops::detessdequant::Params params;
  const model::RawOutput raw = model::Manifest::load(manifest).configure(params);
  std::ifstream dense(get_test_data_path("models/agpl/yolov8_heads.bin"), std::ios::binary);
  std::string recorded(raw.output_bytes[0], '\0');
  for (size_t index = 0; index < raw.heads.size(); ++index) {
    const TensorSpec& head = params.inputs[index];
    Tensor codes({head.shape, head.type, Layout::parse("NHWC"), {}, head.quantization});
    dense.read(reinterpret_cast<char*>(codes.view().data()), head.shape.elements());
    const ops::quanttess::Plan plan({codes.spec(), {head.type, head.layout}});
    run(plan, codes.view(),
        plan.output_view(
            std::as_writable_bytes(std::span(recorded)).subspan(raw.heads[index].offset)),
        Memory(plan.workspace_requirements()).bytes());
  }
  const TemporaryDirectory directory;
  register_stand_in_model();
  FileHarness harness(
      text::concat("detect model=", manifest, " labels=", get_test_data_path("models/coco.names"),
                   " runtime=\"standinmodel recording=", directory.write("output.bin", recorded),
                   '"'),
      320, 320);
  const Json objects = harness.run({})["objects"];
  EXPECT(objects.size() == 22, objects.size());
  EXPECT(
      std::ranges::any_of(objects, [](const Json& object) { return object["label"] == "person"; }));
}

void require_ortinfer() {
  if (!has_element("ortinfer")) skip_test("this build has no ONNX Runtime");
}

/// Its three scores are the means of R, G and B.
OnnxModel make_classifier(int64_t batch_size) {
  return OnnxModel()
      .add_input("image", onnx_float32, {batch_size, 3, 32, 32})
      .add_node("ReduceMean", {"image"}, {"scores"},
                {{"axes", std::vector<int64_t>{2, 3}}, {"keepdims", 0}})
      .add_output("scores", onnx_float32, {batch_size, 3});
}

TEST(an_ultralytics_export_needs_no_other_setting) {
  require_ortinfer();
  // A box of class 1 with one keypoint, in the first of the 84 cells of a 64x64 input.
  Floats head(9 * 84);
  for (size_t channel = 0;
       const float value : {32.0F, 32.0F, 16.0F, 8.0F, 0.0F, 0.75F, 30.0F, 31.0F, 0.5F})
    head[84 * channel++] = value;
  const TemporaryDirectory directory;
  for (const int64_t side : {64, -1}) {
    const std::string path = directory.write(
        "model.onnx", OnnxModel()
                          .add_input("images", onnx_float32, {side < 0 ? -1 : 1, 3, side, side})
                          .add_initializer("head", onnx_float32, {1, 9, 84}, head)
                          .add_node("Identity", {"head"}, {"output0"})
                          .add_output("output0", onnx_float32, {1, 9, 84})
                          .add_metadata("task", "pose")
                          .add_metadata("imgsz", "[64, 64]")
                          .add_metadata("kpt_shape", "[1, 3]")
                          .add_metadata("names", "{0: 'person', 1: \"o'clock\"}")
                          .serialize());
    const Json object = FileHarness("detect model=" + path).run({})["objects"][0];
    EXPECT(
        object ==
            Json::parse(
                R"({"id": 1, "class": 1, "label": "o'clock", "score": 0.75, "box": [48, 24, 80, 40],
                                     "keypoints": [[60, 30, 0.5]], "classes": []})"),
        object.dump());
  }
}

TEST(a_hugging_face_directory_needs_no_other_setting) {
  require_ortinfer();
  const TemporaryDirectory directory;
  directory.write("model.onnx", make_classifier(-1).serialize());
  directory.write("config.json", R"({"id2label": {"0": "red", "1": "green", "2": "blue"}})");
  directory.write("preprocessor_config.json",
                  R"({"image_processor_type": "ViTImageProcessor", "size": 32})");
  const Json best =
      FileHarness("classify model=" + directory.path()).run({{0, 0, 128, 64, green}})["classes"][0];
  // ViT normalises to -1..1, so the logits are -1, 1 and -1.
  EXPECT(best["label"] == "green" &&
             std::abs(best["score"].get<double>() - 1 / (1 + 2 * std::exp(-2))) < 1e-3,
         best.dump());
}

TEST(the_batch_size_comes_from_the_model) {
  require_ortinfer();
  const TemporaryDirectory directory;
  FileHarness harness("classify roi-type=* model=" +
                      directory.write("model.onnx", make_classifier(2).serialize()));
  Buffer frame =
      make_scene(128, 64, {{0, 0, 32, 32}, {40, 0, 32, 32, green}, {80, 0, 32, 32, {0, 0, 255}}});
  for (const int x : {0, 40, 80}) frame = with_region(std::move(frame), x + 1, x, 0, 32, 32);
  const Json objects = read_json(harness.convert(std::move(frame)), 128, 64)["objects"];
  for (const int index : {0, 1, 2})
    EXPECT(objects[index]["classes"][0]["class"] == index, objects.dump());
}

TEST(a_missing_truncated_or_unsuitable_model_fails_the_change_to_paused) {
  require_ortinfer();
  const TemporaryDirectory directory;
  const std::string model = make_classifier(1).serialize();
  for (const auto& [launch, cause] : std::vector<std::pair<std::string, std::string>>{
           {"detect", "model"},
           {"detect model=/no/such.onnx", "/no/such.onnx"},
           {"classify model=" + directory.write("short.onnx", model.substr(0, 40)), "short.onnx"},
           {"detect model=" + directory.write("classifier.onnx", model), "needs classify"},
           {"segment model=" + directory.path() + "/classifier.onnx", "needs classify"}}) {
    Harness harness(launch);
    EXPECT(harness.has_failed_to_start(), launch);
    harness.expect_one_error({cause});
  }
}

}  // namespace
}  // namespace tessera::test::bins
