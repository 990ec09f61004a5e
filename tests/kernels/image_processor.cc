// The sizes and rules of Hugging Face and timm configurations, worked out from their formulas.
// tests/system/against_huggingface.py compares the libraries' own output.
#include "tessera/model/image_processor.h"

#include <cmath>

#include "support/suite.h"
#include "tessera/model/model.h"

namespace tessera::test::image_processor {
namespace {

using model::ImageProcessorConfig;
namespace op = ops::preproc;

std::string make_json(std::string_view processor, std::string_view fields = {}) {
  return text::concat(R"({"image_processor_type": ")", processor, "ImageProcessor\"",
                      fields.empty() ? "" : ", ", fields, '}');
}

std::string make_timm_json(std::string_view fields) {
  return text::concat(R"({"architecture": "net", "pretrained_cfg": {)", fields, "}}");
}

op::Params configure(const std::string& json,
                     op::Params params = {{&pixel_format("RGB"), 500, 375}}) {
  ImageProcessorConfig::parse(json, "test.json").configure(params);
  return params;
}

/// Where all of `source` lies in the output, from the matrix.
Rect get_scaled_rect(const op::Plan& plan, const Rect& source) {
  const op::Matrix matrix = plan.matrix(source);
  return {std::lround((source.x - matrix[2]) / matrix[0]),
          std::lround((source.y - matrix[5]) / matrix[4]), std::lround(source.width / matrix[0]),
          std::lround(source.height / matrix[4])};
}

}  // namespace

TEST(each_processor_rounds_as_its_library_does) {
  struct Case {
    std::string json;
    ImageSize source;
    ImageSize output;
    Rect scaled_rect;
  };
  const Case cases[] = {
      {make_json("ViT"), {500, 375}, {224, 224}, {0, 0, 224, 224}},
      {make_json("ViT", R"("size": [100, 200])"), {500, 375}, {200, 100}, {0, 0, 200, 100}},
      {make_json("ViT", R"("do_resize": false)"), {500, 375}, {500, 375}, {0, 0, 500, 375}},
      {make_json("DeiT"), {500, 375}, {224, 224}, {-16, -16, 256, 256}},
      {make_json("ConvNext"), {500, 375}, {384, 384}, {0, 0, 384, 384}},
      // The offset of 59.5 is rounded down by transformers, and to even by torchvision.
      {make_json("ConvNext", R"("size": 224)"), {503, 375}, {224, 224}, {-59, -16, 343, 256}},
      {make_timm_json(""), {503, 375}, {224, 224}, {-60, -16, 343, 256}},
      {make_json("CLIP"), {375, 500}, {224, 224}, {0, -37, 224, 298}},
      {make_json("Bit", R"("size": 101)"), {500, 375}, {224, 224}, {45, 61, 134, 101}},
      {make_json("MobileNetV2"), {640, 480}, {224, 224}, {-58, -16, 341, 256}},
      {make_json("Siglip"), {640, 480}, {224, 224}, {0, 0, 224, 224}},
      {make_json("Segformer", R"("do_center_crop": true)"), {64, 48}, {512, 512}, {0, 0, 512, 512}},
      {make_json("Detr"), {640, 480}, {1066, 800}, {0, 0, 1066, 800}},
      {make_json("Detr", R"("size": 800, "max_size": 1000)"),
       {1080, 1920},
       {562, 1000},
       {0, 0, 562, 1000}},
      {make_json("Yolos"), {640, 480}, {1056, 800}, {0, 0, 1056, 800}},
      {make_json("RTDetr"), {640, 480}, {640, 640}, {0, 0, 640, 640}},
      {make_json(
           "RTDetr",
           R"("size": {"max_height": 640, "max_width": 640}, "do_pad": true, "pad_size": 640)"),
       {1000, 667},
       {640, 640},
       {0, 0, 640, 426}},
      // 224 / 0.95 is 235.8.
      {make_timm_json(R"("crop_pct": 0.95)"), {375, 375}, {224, 224}, {-6, -6, 235, 235}},
      {make_timm_json(R"("crop_mode": "squash")"), {500, 375}, {224, 224}, {-16, -16, 256, 256}},
      {make_timm_json(R"("crop_mode": "border", "crop_pct": 1)"),
       {500, 375},
       {224, 224},
       {0, 28, 224, 168}},
      {make_timm_json(R"("input_size": [3, 100, 200], "crop_pct": 1)"),
       {500, 375},
       {200, 100},
       {0, -25, 200, 150}},
  };
  for (const auto& [json, source, output, scaled_rect] : cases) {
    const op::Plan plan(configure(json, {{&pixel_format("RGB"), source.width, source.height}}));
    EXPECT(plan.output().shape == Shape({1, output.height, output.width, 3}), json, plan.output());
    EXPECT(get_scaled_rect(plan, plan.params().input.visible()) == scaled_rect, json);
  }
}

TEST(absent_fields_take_the_defaults_of_the_class) {
  using Values = std::vector<double>;
  op::Params params =
      configure(R"({"feature_extractor_type": "DetrFeatureExtractor", "resample": null})");
  EXPECT(params.pixel_max == 1 && params.mean == Values({0.485, 0.456, 0.406}));
  EXPECT(params.interpolation == Interpolation::antialias);
  EXPECT(std::abs(params.border_color.at(2) - 103.53) < 1e-9);
  params = configure(make_json("RTDetr", R"("do_rescale": false)"));
  EXPECT(params.pixel_max == 255 && params.mean.empty() && params.std.empty());
  params = configure(make_timm_json(R"("input_size": [1, 8, 8], "mean": [0.5], "std": [0.25])"));
  EXPECT(params.channel_order == ChannelOrder::gray && params.std == Values{0.25});
  EXPECT(params.interpolation == Interpolation::antialias_bicubic);
  params = configure(make_json("Segformer"), {.input = {}, .channel_order = ChannelOrder::bgr});
  EXPECT(params.mean == Values({0.406, 0.456, 0.485}));
}

TEST(a_variable_size_is_fitted_into_a_fixed_output) {
  const op::Plan plan(configure(make_json("Detr"), {.input = {&pixel_format("RGB"), 1920, 1080},
                                                    .width = 1200,
                                                    .height = 900,
                                                    .batch_size = 1}));
  EXPECT(get_scaled_rect(plan, {10, 20, 640, 480}) == Rect(0, 0, 1066, 800));
  EXPECT(get_scaled_rect(plan, {0, 0, 1920, 1080}) == Rect(0, 0, 1200, 675));
}

TEST(a_config_combines_with_a_manifest) {
  const auto manifest = model::Manifest::load(TESSERA_SOURCE_DIR "/examples/detector_mpk.json");
  op::Params params = configure(make_json("RTDetr"));
  manifest.configure(params);
  const op::Plan plan(params);
  EXPECT(plan.output().type == Type::int8);
  EXPECT(get_scaled_rect(plan, params.input.visible()) == Rect(0, 0, 640, 640));
  params = configure(make_json("ViT"));
  expect_error("is 640x640, but config gives 224x224", [&] { manifest.configure(params); });
}

TEST(a_setting_that_cannot_be_reproduced_is_named) {
  const std::pair<std::string, const char*> cases[] = {
      {make_json("Owlv2"), "image_processor_type is \"Owlv2ImageProcessor\""},
      {"{}", "image_processor_type is absent"},
      {"[]", "must be an object"},
      {"{", "not JSON"},
      {make_json("ViT", R"("auto_map": {"AutoImageProcessor": "a.B"})"), "auto_map"},
      {make_json("ViT", R"("resample": 1)"), "resample is 1"},
      {make_json("ViT", R"("size": 1e30)"), "size is 1e+30"},
      {make_json("ViT", R"("size": {"height": 0, "width": 5})"), "size.height is 0"},
      {make_json("ViT", R"("size": {"longest_edge": 5})"), "size is {"},
      {make_json("ViT", R"("image_std": [1, 0, 1])"), "image_std is [1,0,1]"},
      {make_json("ViT", R"("image_mean": [1, 1])"), "image_mean"},
      {make_json("ViT", R"("do_normalize": "false")"), "do_normalize"},
      {make_json("ViT", R"("do_center_crop": true)"), "crop_size is absent"},
      {make_json("ViT", R"("do_pad": true, "pad_size": 100)"), "pad_size"},
      {make_json("CLIP", R"("do_pad": true, "pad_size": 300)"), "pad_size"},
      {make_json("ConvNext", R"("size": 224, "crop_pct": 0)"), "crop_pct"},
      {make_json("Detr", R"("size": {"shortest_edge": 5})"), "longest_edge"},
      {make_timm_json(R"("interpolation": "lanczos")"), "pretrained_cfg.interpolation"},
      {make_timm_json(R"("crop_mode": "rrc")"), "pretrained_cfg.crop_mode"},
      {make_timm_json(R"("input_size": [4, 8, 8])"), "pretrained_cfg.input_size"},
  };
  for (const auto& [json, expected] : cases) expect_error(expected, [&] { configure(json); });
}

TEST(a_field_that_contradicts_the_config_is_named) {
  const auto expect_rejection = [](const char* expected, auto change) {
    op::Params params{{&pixel_format("RGB"), 64, 48}};
    change(params);
    expect_error(expected, [&] { op::Plan(configure(make_json("ViT"), params)); });
  };
  expect_rejection("width=256", [](auto& params) { params.width = 256; });
  expect_rejection("mean=0.4", [](auto& params) { params.mean = {0.4}; });
  expect_rejection("pixel-max=255", [](auto& params) { params.pixel_max = 255; });
  expect_rejection("interpolation",
                   [](auto& params) { params.interpolation = Interpolation::area; });
  expect_rejection("resize", [](auto& params) { params.resize = Resize::crop; });
  expect_rejection("channel-order=gray",
                   [](auto& params) { params.channel_order = ChannelOrder::gray; });
}

}  // namespace tessera::test::image_processor
