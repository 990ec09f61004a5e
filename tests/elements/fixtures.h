// One working set-up of each element, for the suites that all of them must pass.
#pragma once

#include "elements/harness.h"
#include "support/onnx_model.h"
#include "support/temporary_directory.h"
#include "tessera/npy/header.h"

namespace tessera::test {

constexpr GstClockTime to_timestamp(int index) { return index * GST_SECOND; }

struct Stream {
  std::string caps;
  Bytes bytes;
  bool has_roi = false;

  /// Number `index` of a stream of one buffer a second.
  Buffer buffer(int index = 0) const {
    Buffer made = make_buffer(bytes);
    GST_BUFFER_PTS(made.get()) = to_timestamp(index);
    GST_BUFFER_DURATION(made.get()) = GST_SECOND;
    return has_roi ? with_region(std::move(made), 1, 4, 20, 24, 16) : std::move(made);
  }
};

struct ElementFixture {
  std::string launch;
  /// Their outputs differ in size.
  std::array<Stream, 2> streams;
  /// What turns videotestsrc's frames into its input; empty if they are.
  std::string upstream_launch;
  /// A property, and two values that give different outputs. Empty if there is none.
  std::string property = {};
  std::array<std::string, 2> values = {};
  /// False if the output's memory is the input's or a library's.
  bool allocates_output = true;
  int soak_frame_count = 1'000'000;
  /// Whether it outputs every input, an invalid one too, and leaves allocation to its peers.
  bool is_in_place = false;

  /// What a fresh element makes of a stream.
  Bytes expected(int stream = 0, const std::string& more_properties = {}) const {
    return read_as(
        Harness(launch + more_properties, streams[stream].caps).convert(streams[stream].buffer()));
  }
};

/// Appends those of the optional plugins that this build has.
inline std::vector<ElementFixture> append_optional_fixtures(std::vector<ElementFixture> fixtures) {
  if (has_element("ortinfer")) {
    static const TemporaryDirectory directory;
    static const std::string model =
        directory.write("model.onnx", OnnxModel()
                                          .add_input("x", onnx_uint8, {1, -1, -1, 3})
                                          .add_node("Transpose", {"x"}, {"y"})
                                          .add_output("y", onnx_uint8, {3, -1, -1, 1})
                                          .serialize());
    fixtures.push_back({.launch = "ortinfer n-threads=1 model=" + model,
                        .streams = {Stream{tensor_caps("3:5:4:1", "uint8"), noise(60)},
                                    Stream{tensor_caps("3:2:7:1", "uint8"), noise(42)}},
                        .upstream_launch = "preproc",
                        .allocates_output = false,
                        .soak_frame_count = 100'000});
  }
  if (has_element("resultoverlay")) {
    fixtures.push_back({.launch = "resultoverlay",
                        .streams = {Stream{video_caps("NV12", 64, 48), noise(4608), true},
                                    Stream{video_caps("RGB", 32, 40), noise(3840), true}},
                        .upstream_launch = "",
                        .allocates_output = false,
                        .soak_frame_count = 100'000,
                        .is_in_place = true});
  }
  return fixtures;
}

inline std::vector<ElementFixture> get_fixtures() {
  const auto video = [](const char* format, int width, int height) {
    const std::string caps = video_caps(format, width, height);
    return Stream{caps, noise(frame_bytes(caps))};
  };
  const auto file = [](const Shape& shape) {
    const std::string header = npy::write_header({shape, Type::uint8});
    Bytes bytes = noise(shape.elements());
    bytes.insert(bytes.begin(), header.begin(), header.end());
    return Stream{"application/x-npy", bytes};
  };
  const std::array tensors{Stream{tensor_caps("3:5:4:1", "uint8", ",scale=0.004"), noise(60)},
                           Stream{tensor_caps("3:2:7:1", "int8", ",scale=0.004"), noise(42)}};
  const auto floats = [](const char* dimensions, const Floats& values) {
    return Stream{tensor_caps(dimensions, "float32"), read_as(make_buffer(values))};
  };
  const Floats rows{0, 0, 9, 9, 0.5, 1, 20, 20, 30, 40, 0.75, 2};
  return append_optional_fixtures({
      {"preproc", {video("NV12", 16, 8), video("RGB", 5, 7)}, "", "layout", {"NHWC", "NCHW"}},
      {"quanttess", {video("BGRx", 6, 4), tensors[1]}, "", "type", {"float16", "float32"}},
      {"permute", tensors, "quanttess", "permutation", {"0,3,1,2", "0,2,1,3"}},
      {"detessdequant", tensors, "quanttess layout=mla:2x2x3", "scale", {"0.5", "2"}},
      {"histogram", {video("I420", 16, 8), video("RGB", 5, 7)}, "", "bins", {"8", "16"}},
      {"tensorview", tensors, "quanttess", "channel-order", {"rgb", "bgr"}},
      {"boxdec format=end-to-end max-boxes=4",
       {floats("6:2:1", rows), floats("6:1:2", rows)},
       "preproc width=6 height=4 channel-order=gray layout=NCHW",
       "threshold",
       {"0.25", "0.6"}},
      {"topk",
       {floats("12:1", rows), floats("6:2", rows)},
       "preproc width=1 height=1",
       "k",
       {"2", "3"}},
      {"argmax",
       {floats("4:3:1", rows), floats("3:2:1", {0, 1, 0, 1, 1, 0})},
       "quanttess layout=NCHW",
       "threshold",
       {"0.5", "10"}},
      {"npyenc", tensors, ""},
      {"npydec", {file({4, 5}), file({2, 3, 7})}, "npyenc"},
  });
}

}  // namespace tessera::test
