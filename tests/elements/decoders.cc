// boxdec, topk and argmax in pipelines.
#include <fstream>

#include "elements/harness.h"
#include "support/temporary_directory.h"

namespace tessera::test::decoders {
namespace {

using Strings = std::vector<std::string>;

template <typename T = float>
std::vector<T> read_tensor(const Buffer& buffer, guint index) {
  const Buffer tensor = own(gst_buffer_new());
  gst_buffer_append_memory(tensor.get(), gst_buffer_get_memory(buffer.get(), index));
  return read_as<T>(tensor);
}

Floats read_boxes(const Buffer& buffer) {
  Floats boxes = read_tensor(buffer, 1);
  boxes.resize(6 * size_t(read_tensor<int32_t>(buffer, 0)[0]));
  return boxes;
}

Bytes read_test_data(std::string_view path) {
  std::ifstream file(get_test_data_path(path), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// With the geometry meta that `preproc` gives a frame of this size.
Buffer add_geometry(Buffer buffer, const std::string& preproc, int width, int height) {
  const std::string caps = video_caps("GRAY8", width, height);
  const Buffer tensor = Harness(preproc, caps).convert(flat_frame(caps, {0}));
  gst_buffer_copy_into(buffer.get(), tensor.get(), GST_BUFFER_COPY_META, 0, -1);
  return buffer;
}

/// As ortinfer does. `metadata` alternates keys and values.
void send_metadata(const Harness& harness, std::vector<const char*> metadata) {
  metadata.push_back(nullptr);
  EXPECT(harness.send(gst_event_new_custom(
      GST_EVENT_CUSTOM_DOWNSTREAM_STICKY,
      gst_structure_new("tessera-model", "metadata", G_TYPE_STRV, metadata.data(), nullptr))));
}

Strings take_labels(const Harness& harness) {
  const auto events = harness.take_events(GST_EVENT_CUSTOM_DOWNSTREAM_STICKY);
  EXPECT(!events.empty());
  const GValue* value =
      gst_structure_get_value(gst_event_get_structure(events.back().get()), "labels");
  auto** const labels = static_cast<char**>(g_value_get_boxed(value));
  return {labels, labels + g_strv_length(labels)};
}

TEST(boxdec_reads_the_raw_output_of_the_mla) {
  const std::string model = " model=" + get_test_data_path("mla/yolov8n_int8_mpk.json");
  const Bytes dense = read_test_data("models/agpl/yolov8_heads.bin");
  Bytes raw;
  for (size_t head = 0; head < 6; ++head) {
    const int side = 80 >> head % 3;
    const int channel_count = head < 3 ? 64 : 80;
    const auto first = dense.begin() + std::ssize(raw);
    raw.append_range(
        Harness(text::concat("permute layout=mla-cblock:1x", side, 'x', channel_count),
                tensor_caps(text::concat(channel_count, ':', side, ':', side, ":1"), "int8"))
            .convert(Bytes(first, first + ptrdiff_t{side} * side * channel_count)));
  }
  const auto decode = [&](const std::string& launch) {
    return read_boxes(Harness(launch, "application/octet-stream").convert(make_buffer(raw)));
  };
  const Floats boxes = decode("boxdec" + model);
  EXPECT(boxes.size() / 6 == 22, boxes.size() / 6);
  EXPECT(decode("boxdec iou=1" + model).size() / 6 == 126);
  expect_values(decode("detessdequant" + model + " ! boxdec"), boxes, 1e-3);
  expect_values(decode("detessdequant layout=NCHW" + model + " ! boxdec"), boxes, 1e-3);
}

TEST(boxdec_finds_the_objects_in_the_output_of_detr) {
  const auto read_array = [](std::string_view name) {
    return Harness("npydec", "application/x-npy").convert(make_buffer(read_test_data(name)));
  };
  Buffer heads =
      join(read_array("models/detr_coffee_logits.npy"), read_array("models/detr_coffee_boxes.npy"));
  Harness harness("boxdec format=detr threshold=0.99",
                  tensor_caps("92:100:1,4:100:1", "float32,float32"));
  const Floats boxes = read_boxes(harness.convert(
      add_geometry(std::move(heads), "preproc width=640 height=640 resize=stretch", 600, 400)));
  Floats classes;
  for (size_t i = 0; i < boxes.size(); i += 6) {
    classes.push_back(boxes[i + 5]);
    // The cup is at the photo's centre, and the table fills it.
    if (boxes[i + 5] == 47) EXPECT(boxes[i] > 100 && boxes[i] < 300 && boxes[i + 2] > 300);
    if (boxes[i + 5] == 67) EXPECT(boxes[i + 2] > 590 && boxes[i + 2] <= 600 && boxes[i + 3] > 390);
  }
  std::ranges::sort(classes);
  expect_values(classes, {47, 50, 67});
}

TEST(boxdec_follows_the_geometry_of_each_buffer) {
  Harness harness("boxdec format=end-to-end max-boxes=2", tensor_caps("6:1:1", "float32"));
  const Floats row{0.25, 0.5, 0.5, 1, 0.5, 3};
  const Buffer output =
      harness.convert(add_geometry(make_buffer(row), "preproc width=64 height=64", 192, 96));
  harness.expect_fields("dimensions=1,6:2:1 types=int32,float32 names=count,boxes");
  expect_values(read_boxes(output), {48, 48, 96, 96, 0.5, 3});
  expect_values(geometry(output, "source-width"), {192});
  expect_values(read_boxes(harness.convert(
                    add_geometry(make_buffer(row), "preproc width=32 height=16", 64, 32))),
                {16, 16, 32, 32, 0.5, 3});
  EXPECT(harness.push(make_buffer(row)) != GST_FLOW_OK);
  harness.expect_one_error({"set input-size"});
}

TEST(boxdec_waits_for_the_input_size_of_the_first_buffer) {
  Floats head(21 * 6);
  std::ranges::copy(Floats{0.5, 0.5, 0, 0, 1, 0.5}, &head[5 * 6]);
  Harness harness("boxdec format=yolox", tensor_caps("6:21:1", "float32"));
  expect_values(read_boxes(harness.convert(
                    add_geometry(make_buffer(head), "preproc width=32 height=32", 64, 64))),
                {16, 16, 32, 32, 0.5, 0});
  Harness("boxdec format=yolox", tensor_caps("6:21:1", "float32"))
      .expect_rejection(make_buffer(head), {"1x21x6", "set input-size"});
  Harness("boxdec format=yolox input-size=64X32", tensor_caps("6:21:1", "float32"))
      .expect_rejection(add_geometry(make_buffer(head), "preproc width=32 height=32", 64, 64),
                        {"64x32", "32x32"});
}

TEST(boxdec_takes_its_settings_from_the_metadata) {
  Floats head(9 * 21);
  for (size_t i = 0; const float value : {10.F, 10.F, 8.F, 4.F, 0.F, 0.5F, 7.F, 9.F, 0.75F})
    head[21 * i++] = value;
  Harness harness("boxdec max-boxes=1 classes=dog", tensor_caps("21:9:1", "float32"));
  send_metadata(harness, {"task", "pose", "names", "{0: 'cat', 1: 'dog'}", "kpt_shape", "[1, 3]",
                          "imgsz", "[32, 32]"});
  const Buffer output = harness.convert(make_buffer(head));
  harness.expect_fields("names=count,boxes,keypoints");
  expect_values(read_boxes(output), {6, 8, 14, 12, 0.5, 1});
  expect_values(read_tensor(output, 2), {7, 9, 0.75});
  EXPECT(take_labels(harness) == Strings({"cat", "dog"}));
}

TEST(each_tensor_may_have_its_own_scale) {
  const Bytes heads{10, 60, 128, 128, 138, 148};
  const std::string caps = tensor_caps("2:1:1,4:1:1", "uint8,uint8");
  const std::string scales = " tensor-scales=0.01,2 tensor-zero-points=10,128";
  expect_values(read_boxes(Harness("boxdec format=ssd" + scales, caps).convert(make_buffer(heads))),
                {0, 0, 20, 40, 0.5, 1});
  expect_values(Harness("detessdequant" + scales, caps).convert<float>(heads),
                {0, 0.5, 0, 0, 20, 40});
  Harness("boxdec format=ssd", caps).expect_rejection(make_buffer(heads), {"tensor-scales"});
  Harness("boxdec tensor-scales=1,2,3", caps)
      .expect_rejection(make_buffer(heads), {"3 values for 2 tensors"});
}

TEST(shapes_that_fit_no_format_or_several_give_one_error) {
  Harness("boxdec", tensor_caps("3:2:1", "float32"))
      .expect_rejection(make_buffer(Floats(6)), {"1x2x3", "no format"});
  Harness("boxdec", tensor_caps("9:10:1,4:10:1", "float32,float32"))
      .expect_rejection(make_buffer(Floats(130)), {"1x10x9, 1x10x4", "detr, rt-detr"});
}

TEST(bad_settings_fail_before_any_buffer) {
  for (const auto& [launch, cause] : {std::pair("boxdec format=yolo", "yolov8"),
                                      {"boxdec threshold=25", "threshold 25"},
                                      {"boxdec input-size=640", "WxH"},
                                      {"topk k=-3", "k is -3"},
                                      {"argmax labels=/missing.txt", "/missing.txt"}}) {
    Harness harness(launch);
    EXPECT(harness.has_failed_to_start(), launch);
    harness.expect_one_error({cause});
  }
}

TEST(topk_sends_its_labels_downstream) {
  const TemporaryDirectory directory;
  const std::string launch =
      "topk k=2 labels=" + directory.write("labels.txt", "\uFEFFcat\r\ndog\r\n\r\n");
  const std::string caps = tensor_caps("3:1", "uint8", ",scale=0.00390625");
  const Buffer input = make_buffer(Bytes{0, 64, 128});
  Harness(launch, caps).expect_rejection(input, {"3 classes", "2 labels", "label-offset=1"});
  Harness harness(launch + " label-offset=1", caps);
  const Buffer output = harness.convert(gst::ref(input.get()));
  harness.expect_fields("dimensions=2:1,2:1 types=int32,float32 names=classes,scores");
  expect_values(read_tensor<int32_t>(output, 0), {2, 1});
  expect_values(read_tensor(output, 1), {0.5, 0.25});
  EXPECT(take_labels(harness) == Strings({"cat", "dog"}));
}

TEST(a_new_model_replaces_the_labels) {
  Harness harness("topk", tensor_caps("2:1", "float32"));
  for (const std::string name : {"cat", "dog"}) {
    send_metadata(harness, {"names", ("{0: '" + name + "', 1: 'other'}").c_str()});
    harness.convert(Floats{0, 1});
    EXPECT(take_labels(harness) == Strings({name, "other"}));
  }
}

TEST(tensor_selects_one_of_several) {
  const std::string caps = tensor_caps("2:1,3:1", "float32,float32", ",names=\"age,gender\"");
  const Floats scores{0.75, 0.25, 0, 0.25, 0.75};
  Harness("topk", caps).expect_rejection(make_buffer(scores), {"set tensor", "age", "gender"});
  for (const std::string name : {"gender", "1"}) {
    const Buffer output = Harness("topk k=1 tensor=" + name, caps).convert(make_buffer(scores));
    expect_values(read_tensor<int32_t>(output, 0), {2});
  }
}

TEST(argmax_reads_tiles_and_tensorview_colors_its_classes) {
  const Bytes scores{9, 1, 1, 1, 9, 1, 1, 9, 9, 1, 1, 9};
  const std::string caps = tensor_caps("3:2:2:1", "uint8", ",layout=NHWC");
  Harness harness("permute layout=mla:2x1x2 ! argmax", caps);
  expect_values(harness.convert(scores), {0, 1, 1, 2});
  harness.expect_fields("dimensions=2:2:1 types=uint8 names=classes");
  const Bytes pixels =
      Harness("argmax ! tensorview", caps, "video/x-raw,format=RGBx").convert(scores);
  const auto get_color = [&](ptrdiff_t x) { return Bytes(&pixels[4 * x], &pixels[4 * x] + 3); };
  EXPECT(get_color(1) == get_color(2) && get_color(1) != get_color(0) &&
         get_color(1) != get_color(3));
  EXPECT(std::ranges::max(get_color(1)) - std::ranges::min(get_color(1)) > 64);
}

}  // namespace
}  // namespace tessera::test::decoders
