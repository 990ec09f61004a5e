// `model`, with our own manifest and two real ones.
#include <sstream>

#include "elements/harness.h"
#include "support/temporary_directory.h"

namespace tessera::test {
namespace {

constexpr char detector[] = TESSERA_SOURCE_DIR "/examples/detector_mpk.json";

std::string with_model(std::string_view launch, std::string_view path) {
  return text::concat(launch, " model=\"", path, "\"");
}

Floats get_head(const Buffer& heads, int index) {
  const auto head = own(gst_buffer_new());
  gst_buffer_append_memory(head.get(), gst_buffer_get_memory(heads.get(), index));
  return read_as<float>(head);
}

/// Of an int8 head in mla-cblock tiles that are one row each.
Floats dequantize_rows(const uint8_t* tiles, int side, int channels, float multiplier, int zero) {
  Floats values;
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      for (int c = 0; c < channels; ++c) {
        const int at = ((y * ((channels + 15) / 16) + c / 16) * side + x) * 16 + c % 16;
        values.push_back((static_cast<int8_t>(tiles[at]) - zero) * (1.0F / multiplier));
      }
    }
  }
  return values;
}

void expect_int8_tiles_of_640(std::string_view path, std::string_view multiplier) {
  const std::string caps = video_caps("NV12", 320, 180);
  const Bytes frame = noise(frame_bytes(caps));
  const std::string by_hand =
      text::concat(" type=int8 zero-point=-128 layout=mla:32x128x3 multiplier=", multiplier);
  Harness harness(with_model("preproc", path), caps);
  EXPECT(harness.convert(frame) ==
         Harness("preproc width=640 height=640" + by_hand, caps).convert(frame));
  harness.expect_fields("dimensions=3:640:640:1 types=int8 layout=mla:32x128x3 zero-point=-128");

  const std::string floats = "preproc width=640 height=640 ! quanttess";
  EXPECT(Harness(with_model(floats, path), caps).convert(frame) ==
         Harness(floats + by_hand, caps).convert(frame));
}

}  // namespace

TEST(one_property_configures_the_input) { expect_int8_tiles_of_640(detector, "255"); }

TEST(setting_model_again_reloads_its_file) {
  std::string manifest = (std::ostringstream() << std::ifstream(detector).rdbuf()).str();
  const TemporaryDirectory directory;
  const std::string path = directory.write("model_mpk.json", manifest);
  Harness harness(with_model("preproc", path), video_caps("RGB", 4, 1));
  EXPECT(harness.convert<int8_t>(Bytes(12, 255))[0] == -14);

  // With an input_range of 0..1, half of the codes are enough.
  manifest.replace(manifest.find("255.0"), 5, "127.0");
  manifest.replace(manifest.find("-128"), 4, "0");
  directory.write("model_mpk.json", manifest);
  harness.set("model", path);
  const std::vector<int8_t> codes = harness.convert<int8_t>(Bytes(12, 255));
  EXPECT(std::ranges::min(codes) == 57 && std::ranges::max(codes) == 127);
}

TEST(raw_output_needs_no_caps_or_takes_any_that_fit) {
  const Bytes raw = noise(19200);
  for (const std::string& caps : {std::string(), std::string("application/octet-stream"),
                                  tensor_caps("19200:1:1:1", "uint8")}) {
    Harness harness(with_model("detessdequant", detector), caps);
    if (caps.empty()) harness.flush();
    const Buffer heads = harness.convert(make_buffer(raw));
    expect_values(get_head(heads, 0), dequantize_rows(raw.data(), 20, 4, 8, -56));
    harness.expect_fields("num_tensors=2 dimensions=4:20:20:1,20:20:20:1 names=boxes,scores");
  }
}

TEST(appsrc_needs_no_setting) {
  Harness harness(with_model("appsrc name=source ! detessdequant", detector));
  GstFlowReturn flow = GST_FLOW_ERROR;
  g_signal_emit_by_name(harness.element("source"), "push-buffer", make_buffer(noise(19200)).get(),
                        &flow);
  EXPECT(gst_buffer_n_memory(harness.pull().get()) == 2);
}

TEST(rejects_settings_that_contradict_the_model) {
  const Buffer frame = make_buffer(ramp(12));
  for (const char* setting :
       {"width=320", "type=uint8", "layout=NHWC", "zero-point=0", "scale=0.5"}) {
    const auto name_and_value = text::split(setting, "=");
    Harness(with_model(text::concat("preproc ", setting), detector), video_caps("RGB", 4, 1))
        .expect_rejection(frame, {name_and_value.begin(), name_and_value.end()});
  }
  Harness(with_model("preproc model-input=audio", detector), video_caps("RGB", 4, 1))
      .expect_rejection(frame, {"audio", "images"});
  Harness(with_model("quanttess", detector), tensor_caps("3:640:640:1", "uint8"))
      .expect_rejection(frame, {"no scale"});
  Harness(with_model("detessdequant", detector), tensor_caps("12", "uint8"))
      .expect_rejection(frame, {"12", "19200"});
  Harness(with_model("detessdequant", detector), "application/octet-stream")
      .expect_rejection(frame, {"12", "19200"});
}

TEST(yolov8n_from_sdk_2) {
  const std::string path = get_test_data_path("mla/yolov8n_int8_mpk.json");
  expect_int8_tiles_of_640(path, "254.9999849195601");

  const Bytes raw = noise(1209600);
  Harness harness(with_model("detessdequant", path), "application/octet-stream");
  const Buffer heads = harness.convert(make_buffer(raw));
  harness.expect_fields(
      "dimensions=64:80:80:1,64:40:40:1,64:20:20:1,80:80:80:1,80:40:40:1,80:20:20:1");
  expect_values(get_head(heads, 1), dequantize_rows(&raw[409600], 40, 64, 10.264131735501191, -34));
  expect_values(get_head(heads, 5), dequantize_rows(&raw[1177600], 20, 80, 272.160568734374, -128));
}

TEST(efficientsam3_from_sdk_3) {
  const std::string path = get_test_data_path("mla/efficientsam3_mpk.json");
  using Words = std::vector<uint16_t>;
  constexpr uint16_t one = 0x3F80;
  Harness image(with_model("preproc", path), video_caps("RGB", 4, 4));
  EXPECT(image.convert<uint16_t>(Bytes(48, 255)) == Words(1008 * 1008 * 3, one));
  image.expect_fields("media=other/tensors dimensions=3:1008:1008:1 types=bfloat16");
  Harness words(with_model("quanttess model-input=text", path), tensor_caps("256:17:1", "float32"));
  EXPECT(words.convert<uint16_t>(Floats(17 * 256, 1)) == Words(17 * 256, one));

  // Rows of 6 are padded to 8.
  Words boxes(200 * 8, one);
  for (size_t row = 0; row < 200; ++row) boxes[row * 8 + 6] = boxes[row * 8 + 7] = 0xEEEE;
  Words both = boxes;
  both.resize(boxes.size() + 192 * 192 * 200, 0x4000);
  Harness harness(with_model("detessdequant", path), "application/octet-stream");
  for (const bool is_split : {true, false}) {
    const Buffer heads = harness.convert(
        is_split ? join(make_buffer(boxes), make_buffer(Words(192 * 192 * 200, 0x4000)))
                 : make_buffer(both));
    EXPECT(get_head(heads, 0) == Floats(200 * 6, 1) &&
           get_head(heads, 1) == Floats(192 * 192 * 200, 2));
  }
  harness.expect_fields("dimensions=6:200:1,200:192:192:1");
}

}  // namespace tessera::test
