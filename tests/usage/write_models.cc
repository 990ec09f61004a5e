// usage: write-models DIRECTORY
// Writes tiny ONNX models, for the tests that follow the manual and run the examples.
#include <filesystem>
#include <fstream>

#include "support/onnx_model.h"

namespace {

using namespace tessera::test;
using Extents = OnnxModel::Extents;

constexpr int64_t side = 64;

OnnxModel start_model(int64_t batch_size = -1) {
  return OnnxModel().add_input("images", onnx_float32, {batch_size, 3, side, side});
}

/// Gives one person: a 24x24 box around the centre of the pixels that are nearly white.
OnnxModel make_detector(int64_t batch_size = -1) {
  std::vector<float> weights;
  for (int64_t index = 0; index < 3 * side * side; ++index) {
    const auto x = static_cast<float>(index % side);
    const int64_t row = index / side % side;
    const auto y = static_cast<float>(row);
    weights.insert(weights.end(), {x - 11.5F, y - 11.5F, x + 12.5F, y + 12.5F, 0.9F, 0});
  }
  return start_model(batch_size)
      .add_initializer("level", onnx_float32, {}, std::vector{0.8F})
      .add_initializer("shape", onnx_int64, {3}, Extents{0, 1, 3 * side * side})
      .add_initializer("axis", onnx_int64, {1}, Extents{2})
      .add_initializer("weights", onnx_float32, {3 * side * side, 6}, weights)
      .add_node("Sub", {"images", "level"}, {"excess"})
      .add_node("Relu", {"excess"}, {"white"})
      .add_node("Reshape", {"white", "shape"}, {"row"})
      .add_node("MatMul", {"row", "weights"}, {"moments"})
      .add_node("ReduceSum", {"row", "axis"}, {"mass"})
      .add_node("Div", {"moments", "mass"}, {"output0"})
      .add_output("output0", onnx_float32, {batch_size, 1, 6})
      .add_metadata("names", "{0: 'person'}");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const std::filesystem::path directory = argv[1];
  std::filesystem::create_directories(directory);
  std::ofstream(directory / "detector.onnx", std::ios::binary) << make_detector().serialize();
  for (const int batch_size : {1, 4}) {
    std::ofstream(directory / ("detector-batch-" + std::to_string(batch_size) + ".onnx"),
                  std::ios::binary)
        << make_detector(batch_size).serialize();
  }
  std::ofstream(directory / "classifier.onnx", std::ios::binary)
      << start_model()
             .add_node("ReduceMean", {"images"}, {"scores"},
                       {{"axes", Extents{2, 3}}, {"keepdims", 0}})
             .add_output("scores", onnx_float32, {-1, 3})
             .serialize();
  std::ofstream(directory / "segmenter.onnx", std::ios::binary)
      << start_model()
             .add_node("Relu", {"images"}, {"scores"})
             .add_output("scores", onnx_float32, {-1, 3, side, side})
             .serialize();
  return 0;
} catch (const std::exception&) {
  return 1;
}
