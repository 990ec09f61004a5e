#include "elements/stand_in_model.h"

#include <fstream>

#include "meta/results_json.h"
#include "transform/processor.h"

namespace tessera::test {
namespace stand_in {
namespace {

const auto task = gst::make_text_property("task", "detect, classify or segment");
const auto recording = gst::make_text_property("recording", "A file of output bytes");

class StandInProcessor : public gst::Processor {
 public:
  explicit StandInProcessor(const gst::ProcessorConfig& config)
      : task_(config.settings[task].value_or("")), input_(config.input.tensors[0]) {
    input_sizes = {input_.requirements().bytes};
    const int64_t image_count = input_.shape[0];
    TensorSpec spec{task_ == "detect" ? Shape{image_count, 3, 6} : Shape{image_count, 256}};
    if (task_ == "segment") spec = {input_.shape, Type::uint8};
    if (const auto path = config.settings[recording]) {
      std::ifstream file(*path, std::ios::binary);
      recorded_.assign(std::istreambuf_iterator<char>(file), {});
      spec = {{std::ssize(recorded_)}, Type::uint8};
    }
    output.tensors = {spec};
    output_sizes = {spec.requirements().bytes};
  }

  void process_buffer(const gst::BufferContext& context) override {
    const std::span<std::byte> result = context.outputs[0];
    const auto* const pixels = reinterpret_cast<const uint8_t*>(context.inputs[0].data());
    if (task_ == "segment" || !recorded_.empty()) {
      std::memcpy(result.data(),
                  recorded_.empty() ? static_cast<const void*>(pixels) : recorded_.data(),
                  result.size());
      return;
    }
    const int64_t height = input_.shape[1];
    const int64_t width = input_.shape[2];
    Floats values(result.size() / sizeof(float));
    for (int64_t image = 0; image < input_.shape[0]; ++image) {
      const uint8_t* const first = pixels + image * height * width * 3;
      if (task_ == "classify")
        values[image * 256 + first[(height / 2 * width + width / 2) * 3]] = 1;
      for (int64_t index = 0; task_ == "detect" && index < height * width * 3; ++index) {
        if (first[index] <= 200) continue;
        const auto x = static_cast<float>(index / 3 % width);
        const int64_t row_index = index / 3 / width;
        const auto y = static_cast<float>(row_index);
        float* const row = &values[(image * 3 + index % 3) * 6];
        if (row[4] == 0)
          std::ranges::copy(std::array{x, y, x, y, 0.875F, static_cast<float>(index % 3)}, row);
        std::ranges::copy(std::array{std::min(row[0], x), row[1], std::max(row[2], x + 1), y + 1},
                          row);
      }
    }
    std::memcpy(result.data(), values.data(), result.size());
  }

 private:
  std::string task_;
  TensorSpec input_;
  std::string recorded_;
};

}  // namespace
}  // namespace stand_in

void register_stand_in_model() {
  static const bool is_registered = gst::register_transform(
      nullptr,
      {"standinmodel",
       "Stand-in model",
       "Generic",
       "Computes results from colours",
       {{"sink", gst::make_tensor_sink_caps({gst::dense_media, gst::tiled_media})},
        {"src", gst::make_tensor_src_caps({gst::dense_media})}},
       {stand_in::task, stand_in::recording}},
      {.create_processor =
           [](const gst::ProcessorConfig& config) -> std::unique_ptr<gst::Processor> {
        return std::make_unique<stand_in::StandInProcessor>(config);
      }});
  EXPECT(is_registered);
}

std::string make_stand_in_bin(std::string_view bin, std::string_view properties) {
  register_stand_in_model();
  return text::concat(bin, " runtime=\"standinmodel task=", bin,
                      "\" preproc::width=64 preproc::height=64 preproc::type=uint8 "
                      "preproc::interpolation=nearest ",
                      properties);
}

Buffer make_scene(int width, int height, const std::vector<ColorRect>& rects, GstClockTime pts) {
  Bytes pixels(static_cast<size_t>(width) * height * 3);
  for (const ColorRect& rect : rects) {
    for (int y = rect.y; y < rect.y + rect.height; ++y) {
      for (int x = rect.x; x < rect.x + rect.width; ++x)
        std::ranges::copy(rect.color, &pixels[(static_cast<size_t>(y) * width + x) * 3]);
    }
  }
  Buffer frame = make_buffer(pixels);
  GST_BUFFER_PTS(frame.get()) = pts;
  return frame;
}

nlohmann::json read_json(const Buffer& frame, int width, int height) {
  return nlohmann::json::parse(gst::format_results_json(
      gst::read_results(frame.get(), {width, height}), GST_BUFFER_PTS(frame.get())));
}

}  // namespace tessera::test
