// ortinfer, on generated models.
#include <sys/mman.h>

#include <future>

#include "core/model_info.h"
#include "elements/harness.h"
#include "memory/map.h"
#include "support/onnx_model.h"
#include "support/temporary_directory.h"

namespace tessera::test::ortinfer {
namespace {

/// Skips the test in a build that has no ortinfer.
class ModelFile {
 public:
  explicit ModelFile(std::string_view contents) : path_(directory_.write("model.onnx", contents)) {
    if (!has_element("ortinfer")) skip_test("this build has no ortinfer");
  }
  explicit ModelFile(const OnnxModel& model) : ModelFile(model.serialize()) {}

  std::string get_launch() const { return "ortinfer name=infer model=" + path_; }

 private:
  TemporaryDirectory directory_;
  std::string path_;
};

OnnxModel make_unary_model(std::string_view operator_name, const OnnxModel::Extents& extents,
                           OnnxType type = onnx_float32) {
  return OnnxModel()
      .add_input("x", type, extents)
      .add_node(operator_name, {"x"}, {"y"})
      .add_output("y", type, extents);
}

/// Outputs the positive values of its input.
OnnxModel make_filter_model() {
  return OnnxModel()
      .add_input("x", onnx_float32, {4})
      .add_initializer("zero", onnx_float32, {}, Floats{0})
      .add_node("Greater", {"x", "zero"}, {"is_positive"})
      .add_node("Compress", {"x", "is_positive"}, {"y"})
      .add_output("y", onnx_float32, {-1});
}

const void* get_address(const Buffer& buffer) {
  return gst::Map(gst_buffer_peek_memory(buffer.get(), 0), GST_MAP_READ).bytes().data();
}

TEST(outputs_are_named_and_each_has_a_memory) {
  const ModelFile model(make_unary_model("Neg", {1, 3})
                            .add_node("ArgMax", {"x"}, {"best, index"}, {{"axis", 1}})
                            .add_node("ReduceMean", {"x"}, {"mean"}, {{"keepdims", 0}})
                            .add_node("Less", {"x", "y"}, {"is_negative"})
                            .add_output("best, index", onnx_int64, {1, 1})
                            .add_output("mean", onnx_float32, {})
                            .add_output("is_negative", onnx_bool, {1, 3}));
  Harness harness(model.get_launch(), tensor_caps("3:1:1:1", "float32"));
  const Buffer output = harness.convert(make_buffer(Floats{1, 7, -2}));
  harness.expect_fields("dimensions=3:1,1:1,1,3:1 types=float32,int64,float32,uint8");
  EXPECT(harness.field("names") == "y,best%2C index,mean,is_negative");
  EXPECT(gst_buffer_n_memory(output.get()) == 4);
  EXPECT(read_as(output) ==
         from_hex("000080bf 0000e0c0 00000040 0100000000000000 00000040 000001"));
}

TEST(preproc_needs_no_setting) {
  struct Case {
    OnnxModel::Extents extents;
    OnnxType type;
    std::string properties;
    std::string expected_fields;
  };
  for (const auto& [extents, type, properties, expected_fields] : std::vector<Case>{
           {{1, 3, 4, 6}, onnx_float32, "", "dimensions=6:4:3:1 layout=NCHW"},
           {{1, 4, 6, 3}, onnx_float16, "", "dimensions=3:6:4:1 layout=NHWC types=float16"},
           {{3, 4, 6}, onnx_float32, "", "dimensions=6:4:3 layout=CHW"},
           {{1, 1, 4, 6}, onnx_float32, "", "dimensions=6:4:1:1 channel-order=gray"},
           {{1, 1, -1, -1}, onnx_float32, "", "dimensions=16:8:1:1 channel-order=gray"},
           {{-1, 3, 4, 6}, onnx_float32, "", "dimensions=6:4:3:1"},
           {{-1, -1, 4, 6}, onnx_float32, "", "dimensions=6:4:3:1"},
           {{-1, 3, 4, 6}, onnx_float32, "batch-size=5", "dimensions=6:4:3:5"},
           {{2, 4, 6, 3}, onnx_float32, "slice-size=8x8", "dimensions=3:6:4:2"},
           {{-1, -1, -1, -1}, onnx_float32, "", "dimensions=16:8:3:1 layout=NCHW"},
           {{1, -1, -1, 3}, onnx_uint8, "long-side=8", "dimensions=3:8:4:1 types=uint8"}}) {
    const ModelFile model(make_unary_model("Identity", extents, type));
    const std::string caps = video_caps("NV12", 16, 8);
    Harness harness(text::concat("preproc ", properties, " ! ", model.get_launch()), caps);
    harness.convert(with_region(flat_frame(caps, {100, 128, 128}), 1, 0, 0, 8, 8));
    const auto pad = own(gst_element_get_static_pad(harness.element("infer"), "sink"));
    const std::string actual =
        own(gst_caps_to_string(own(gst_pad_get_current_caps(pad.get())).get())).get();
    for (const std::string_view field : text::split(expected_fields, " ")) {
      const auto parts = text::split(field, "=");
      EXPECT(actual.contains(text::concat(parts[0], "=(string)", parts[1], ',')), field, actual);
    }
  }
}

TEST(an_8_bit_input_gets_the_pixels_losslessly) {
  const std::string caps = video_caps("RGB", 4, 2);
  const Bytes pixels = noise(24);
  for (const OnnxType type : {onnx_uint8, onnx_int8}) {
    const ModelFile model(make_unary_model("Identity", {1, 2, 4, 3}, type));
    Bytes expected = pixels;
    for (uint8_t& code : expected) code ^= type == onnx_int8 ? 0x80 : 0;
    EXPECT(Harness("preproc ! " + model.get_launch(), caps).convert(pixels) == expected);
  }
}

TEST(describes_the_model_from_paused) {
  const ModelFile model(make_unary_model("Neg", {1, 3, -1, -1})
                            .add_node("Shape", {"x"}, {"shape"})
                            .add_output("shape", onnx_int64, {4})
                            .add_metadata("names", "{0: 'café'}")
                            .add_metadata("1 odd, key", "\xff"));
  Harness harness(model.get_launch(), tensor_caps("2:1:3:1", "float32"));
  EXPECT(harness.get("input-shape") == "1x3x?x?" && harness.get("output-shapes") == "1x3x?x?,4");
  GstStructure* fields = nullptr;
  g_object_get(harness.element(), "metadata", &fields, nullptr);
  EXPECT(std::string_view(gst_structure_get_string(own(fields).get(), "names")) == "{0: 'café'}");

  harness.send(gst::ModelInfo{.labels = {"of an earlier model"}}.make_event().release());
  harness.convert(Floats(6));
  harness.convert(Floats(6));
  const auto events = harness.take_events(GST_EVENT_CUSTOM_DOWNSTREAM_STICKY);
  const gst::ModelInfo expected{.metadata = {{"names", "{0: 'café'}"}, {"1 odd, key", "\uFFFD"}}};
  EXPECT(events.size() == 1 && gst::ModelInfo::parse_event(events[0].get()) == expected);
  gst_element_set_state(harness.element(), GST_STATE_READY);
  EXPECT(harness.get("input-shape").empty());
}

TEST(output_caps_follow_each_run_and_an_empty_output_is_one_zero) {
  const ModelFile model(make_filter_model());
  Harness harness(model.get_launch(), tensor_caps("4", "float32"));
  // A gap needs caps before it.
  EXPECT(harness.output_caps() && harness.send(gst_event_new_gap(0, 1)));
  const Buffer held = harness.convert(make_buffer(Floats{1, -2, 3, 4}));
  harness.expect_fields("dimensions=3");
  expect_values(harness.convert<float>(Floats{-1, -2, -3, -4}), {0});
  harness.expect_fields("dimensions=1");
  expect_values(harness.convert<float>(Floats{5, 6, 7, -8}), {5, 6, 7});
  expect_values(read_as<float>(held), {1, 3, 4});
}

TEST(copies_no_tensor) {
  const ModelFile model(make_unary_model("Neg", {1024}));
  Harness harness(model.get_launch(), tensor_caps("1024", "float32"));
  // Only the runtime's own memory is wrapped as read-only.
  const Buffer input = make_buffer(Floats(1024, 2));
  const Buffer output = harness.convert(gst::ref(input.get()));
  EXPECT(GST_MEMORY_IS_READONLY(gst_buffer_peek_memory(output.get(), 0)));
  expect_values(read_as<float>(output), Floats(1024, -2));

  // The runtime returns the very tensor that it was given, which shows that tensor's address.
  const ModelFile echo(
      OnnxModel().add_input("x", onnx_float32, {1024}).add_output("x", onnx_float32, {1024}));
  const Buffer echoed =
      Harness(echo.get_launch(), tensor_caps("1024", "float32")).convert(gst::ref(input.get()));
  EXPECT(get_address(echoed) == get_address(input));
}

TEST(reads_an_input_that_is_misaligned_or_split) {
  const ModelFile model(make_unary_model("Neg", {2}));
  Harness harness(model.get_launch(), tensor_caps("2", "float32"));
  Buffer misaligned = make_buffer(from_hex("00 0000803f 00000040"));
  gst_buffer_resize(misaligned.get(), 1, 8);
  expect_values(read_as<float>(harness.convert(std::move(misaligned))), {-1, -2});
  expect_values(
      read_as<float>(harness.convert(join(make_buffer(Floats{3}), make_buffer(Floats{4})))),
      {-3, -4});
}

TEST(forwards_metas_and_turns_an_invalid_buffer_into_a_gap) {
  const ModelFile model(make_unary_model("Neg", {1}));
  Harness harness(model.get_launch(), tensor_caps("1", "float32"));
  const Buffer parent = make_buffer(Floats{0});
  Buffer input = with_region(make_buffer(Floats{1}), 7, 0, 0, 1, 1);
  gst_buffer_add_parent_buffer_meta(input.get(), parent.get());
  const Buffer output = harness.convert(std::move(input));
  EXPECT(gst_buffer_get_video_region_of_interest_meta_id(output.get(), 7) != nullptr);
  EXPECT(gst_buffer_is_writable(parent.get()));
  for (const GstBufferFlags flag : {GST_BUFFER_FLAG_GAP, GST_BUFFER_FLAG_CORRUPTED}) {
    Buffer invalid = own(gst_buffer_new());
    GST_BUFFER_FLAG_SET(invalid.get(), flag);
    EXPECT(harness.push(std::move(invalid)) == GST_FLOW_OK);
  }
  EXPECT(harness.take_events(GST_EVENT_GAP).size() == 2 && harness.count_queued_buffers() == 0);
}

TEST(an_unusable_model_or_setting_fails_the_change_to_paused) {
  const auto expect_failure = [](const std::string& launch, const std::vector<std::string>& words) {
    Harness harness(launch);
    EXPECT(harness.has_failed_to_start(), launch);
    harness.expect_one_error(words);
  };
  const std::string valid = make_unary_model("Neg", {1}).serialize();
  OnnxModel many_outputs = make_unary_model("Neg", {1});
  for (int index = 0; index < 16; ++index) {
    many_outputs.add_node("Abs", {"x"}, {text::concat(index)})
        .add_output(text::concat(index), onnx_float32, {1});
  }
  for (const auto& [contents, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "empty"},
           {valid.substr(0, valid.size() / 2), "truncated"},
           {"<!DOCTYPE html><html></html>", "not an ONNX file"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
           {"PK\3\4", "PyTorch"},
           {make_unary_model("Unheard", {1}).serialize(), "Unheard"},
           {make_unary_model("Identity", {1}, onnx_string).serialize(), "type string"},
           {make_unary_model("Not", {1}, onnx_bool).serialize(), "type bool"},
           {make_unary_model("Neg", OnnxModel::Extents(9, 1)).serialize(), "9 axes"},
           {make_unary_model("Neg", {1}).add_input("mask", onnx_int64, {1}).serialize(),
            "2 inputs (x, mask)"},
           {many_outputs.serialize(), "17 outputs"}}) {
    expect_failure(ModelFile(contents).get_launch(), {"model.onnx", cause});
  }
  expect_failure("ortinfer", {"model is unset"});
  expect_failure("ortinfer model=/missing.onnx", {"/missing.onnx", "No such file"});
  expect_failure("ortinfer model=/", {"directory"});
  const ModelFile model(valid);
  expect_failure(model.get_launch() + " provider=abacus", {"'abacus'", "cpu"});
  expect_failure(model.get_launch() + " n-threads=-1", {"n-threads"});
  expect_failure(model.get_launch() + " n-threads=100000", {"n-threads", "limit"});
}

TEST(an_initializer_is_no_input_and_warnings_stay_off_stderr) {
  const ModelFile model(OnnxModel()
                            .add_input("bias", onnx_float32, {1})
                            .add_input("x", onnx_float32, {1})
                            .add_initializer("bias", onnx_float32, {1}, Floats{10})
                            .add_initializer("unused", onnx_float32, {1}, Floats{0})
                            .add_node("Add", {"x", "bias"}, {"y"})
                            .add_output("y", onnx_float32, {1}));
  const gst::Fd original(dup(STDERR_FILENO));
  const gst::Fd log(memfd_create("stderr", 0));
  EXPECT(original && log);
  dup2(log.get(), STDERR_FILENO);
  const Floats output = Harness(model.get_launch() + " provider=\" CPUExecutionProvider\"",
                                tensor_caps("1", "float32"))
                            .convert<float>(Floats{1});
  dup2(original.get(), STDERR_FILENO);
  expect_values(output, {11});
  EXPECT(lseek(log.get(), 0, SEEK_END) == 0);
  EXPECT(g_strcmp0(g_getenv("ORT_DISABLE_TELEMETRY"), "1") == 0);
}

TEST(a_wrong_input_gives_one_error) {
  const ModelFile model(make_unary_model("Neg", {-1, 3, 2, 2}));
  const Buffer buffer = make_buffer(Floats(12));
  for (const auto& [caps, cause] : std::vector<std::pair<std::string, std::string>>{
           {tensor_caps("3:2:2:1", "float32"), "float32 1x2x2x3, but the model's input 'x' is"},
           {tensor_caps("2:2:3:1", "int32"), "float32 ?x3x2x2"},
           {tensor_caps("2:2:3:1:2", "float32"), "2x1x3x2x2"},
           {tensor_caps("2:2:3:2", "float32"), "48 bytes, but must have 96"},
           {tiled_caps("2:2:3:1", "float32", "NCHW4c"), "dense"}}) {
    Harness(model.get_launch(), caps).expect_rejection(buffer, {cause});
  }
  const std::string video = video_caps("RGB", 4, 4);
  Harness("preproc width=4 ! " + model.get_launch(), video)
      .expect_rejection(flat_frame(video, {0, 0, 0}), {"1x3x2x4", "?x3x2x2"});
  Harness(model.get_launch(), tensor_caps("2:2:3:1", "float32"), "other/tensors,types=int8")
      .expect_rejection(buffer, {"downstream asks for", "int8"});
}

TEST(a_failed_run_gives_the_runtimes_message) {
  const ModelFile model(OnnxModel()
                            .add_input("x", onnx_float32, {-1})
                            .add_initializer("shape", onnx_int64, {2}, std::vector<int64_t>{-1, 2})
                            .add_node("Reshape", {"x", "shape"}, {"y"})
                            .add_output("y", onnx_float32, {-1, 2}));
  Harness harness(model.get_launch(), tensor_caps("3", "float32"));
  harness.expect_rejection(make_buffer(Floats(3)), {"an input of 3", "Reshape"});
  harness.set_input_caps(tensor_caps("4", "float32"));
  expect_values(harness.convert<float>(Floats{1, 2, 3, 4}), {1, 2, 3, 4});
}

TEST(a_flush_cancels_a_run) {
  // Uncancelled, these products take minutes.
  OnnxModel slow = OnnxModel().add_input("0", onnx_float32, {1024, 1024});
  constexpr int node_count = 2000;
  for (int index = 0; index < node_count; ++index)
    slow.add_node("MatMul", {text::concat(index), "0"}, {text::concat(index + 1)});
  const ModelFile model(slow.add_output(text::concat(node_count), onnx_float32, {1024, 1024}));
  Harness harness(model.get_launch() + " n-threads=1", tensor_caps("1024:1024", "float32"));
  auto flow = std::async(std::launch::async,
                         [&] { return harness.push(make_buffer(Floats(size_t{1} << 20))); });
  EXPECT(flow.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
  harness.send(gst_event_new_flush_start());
  EXPECT(flow.get() == GST_FLOW_FLUSHING && harness.take_errors().empty());
}

}  // namespace
}  // namespace tessera::test::ortinfer
