// The files that preproc's config property reads.
#include "elements/harness.h"
#include "support/temporary_directory.h"

namespace tessera::test {
namespace {

/// What preproc makes of a frame of one colour, with these properties.
Floats convert_orange_frame(const std::string& properties) {
  const std::string caps = video_caps("RGB", 8, 4);
  return read_as<float>(
      Harness("preproc " + properties, caps).convert(flat_frame(caps, {255, 102, 0})));
}

}  // namespace

TEST(config_is_a_file_or_its_directory) {
  const TemporaryDirectory directory;
  const std::string model_config = directory.write("config.json", R"({"model_type": "vit"})");
  const std::string file =
      directory.write("preprocessor_config.json", "\xEF\xBB\xBF{\r\n\t\"size\": 1.0\r\n}\r\n");
  for (const std::string& path : {directory.path(), directory.path() + "/", file, model_config})
    expect_values(convert_orange_frame("config=" + path), {1, -0.2, -1}, 1e-3, path);

  directory.write("processor_config.json",
                  R"({"image_processor": {"size": 1, "do_normalize": false}})");
  expect_values(convert_orange_frame("config=" + directory.path()), {1, 0.4, 0}, 1e-3);
}

TEST(config_reads_a_timm_directory) {
  const TemporaryDirectory directory;
  directory.write(
      "config.json",
      R"({"pretrained_cfg": {"input_size": [3, 1, 1], "mean": [0, 0, 1], "std": [1, 1, 0.5]}})");
  expect_values(convert_orange_frame("channel-order=bgr config=" + directory.path()), {-2, 0.4, 1},
                1e-3);
}

TEST(config_pads_with_zero_after_normalization) {
  const TemporaryDirectory directory;
  directory.write("preprocessor_config.json",
                  R"({"image_processor_type": "DetrImageProcessorFast", "image_std": 0.5,
      "size": {"max_height": 1, "max_width": 2}, "pad_size": {"height": 1, "width": 3}})");
  expect_values(convert_orange_frame("config=" + directory.path()),
                {1.03, -0.112, -0.812, 1.03, -0.112, -0.812, 0, 0, 0}, 1e-3);
}

TEST(a_bad_config_is_one_error_that_names_the_file) {
  const TemporaryDirectory directory;
  const auto expect_rejection = [](const std::string& path, std::vector<std::string> words) {
    words.push_back(path);
    Harness harness("preproc config=" + path);
    EXPECT(harness.has_failed_to_start());
    harness.expect_one_error(words);
  };
  expect_rejection(directory.path() + "/absent", {"No such file"});
  expect_rejection(directory.path(), {"no preprocessor_config.json"});
  const std::string file = directory.write("preprocessor_config.json", "{}");
  expect_rejection(file, {"image_processor_type", "no config.json"});
  directory.write("config.json", R"({"model_type": "bert"})");
  expect_rejection(file, {"model_type is \"bert\"", "ViT"});
}

}  // namespace tessera::test
