// Manifests: the example's, changed in many ways, and two real ones.
#include "tessera/model/model.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "support/suite.h"

using namespace tessera;
using model::Manifest;
using test::expect_error;
using Json = nlohmann::json;

namespace {

constexpr const char* example_path = TESSERA_SOURCE_DIR "/examples/detector_mpk.json";

Json example() { return Json::parse(std::ifstream(example_path)); }
Manifest parse(const Json& json) { return Manifest::parse(json.dump(), "m.json"); }

/// The example, with the value at each JSON pointer replaced.
Manifest changed(std::initializer_list<std::pair<std::string, Json>> changes) {
  Json json = example();
  for (const auto& [pointer, value] : changes) json[Json::json_pointer(pointer)] = value;
  return parse(json);
}

std::string param(int stage, std::string_view key) {
  return text::concat("/plugins/", stage, "/config_params/params/", key);
}

ops::preproc::Params for_preproc(const Manifest& manifest, ops::preproc::Params params = {},
                                 std::string_view input = {}) {
  params.input = {&pixel_format("NV12"), 1920, 1080};
  manifest.configure(params, input);
  return params;
}

ops::OutputParams for_quanttess(const Manifest& manifest, TensorSpec given,
                                std::string_view input = {}) {
  ops::quanttess::Params params{std::move(given)};
  manifest.configure(params, input);
  return params.output;
}

struct Heads {
  ops::detessdequant::Params params;
  model::RawOutput raw;

  explicit Heads(const Manifest& manifest, ops::QuantizationParams quantization = {})
      : params{.inputs = {}, .quantization = std::move(quantization)},
        raw(manifest.configure(params)) {}
};

Json stage(std::string_view name, std::string_view kernel, std::string_view params,
           std::string_view input, int64_t input_size, int64_t output_size) {
  return {{"name", name},
          {"config_params", {{"kernel", kernel}, {"params", Json::parse(params)}}},
          {"input_nodes", {{{"name", input}, {"size", input_size}}}},
          {"output_nodes", {{{"name", name}, {"size", output_size}}}}};
}

/// A model with a grey image and a vector for inputs, and no tiles.
Json dense_model() {
  Json json = Json::parse(R"({
    "input_nodes": [{"name": "text", "size": 64, "input_range": null},
                    {"name": "image", "size": 192, "input_range": [0, 0]}],
    "plugins": [{"name": "net", "processor": "MLA",
                 "input_nodes": [{"name": "a", "size": 32}, {"name": "b", "size": 96}],
                 "output_nodes": [{"name": "x", "size": 80}, {"name": "y", "size": 64}]}]})");
  for (const Json& added : {
           stage("a", "cast_transform", R"({"out_dtype": "bfloat16",
             "input_shapes": [[1,2,8]], "output_shapes": [[1,2,8]]})",
                 "text", 64, 32),
           stage("b", "cast_transform", R"({"out_dtype": "bfloat16",
             "input_shapes": [[1,6,8,1]], "output_shapes": [[1,6,8,1]]})",
                 "image", 192, 96),
           stage("untiled", "detessellation_transform", R"({"slice_shape": [32], "cblock": true,
             "align_c16": true, "frame_type": "int8", "frame_shape": [1,1,1,50],
             "output_shapes": [[1,1,1,50]]})",
                 "y", 64, 50),
           stage("flat", "batch_flatten_transform", R"({"input_shapes": [[1,1,1,50]],
             "output_shapes": [[1,50]]})",
                 "untiled", 50, 50),
           stage("sliced", "slice_transform", R"({"begin": [0,1,2], "end": [1,5,7],
             "input_shapes": [[1,5,8]], "output_shapes": [[1,4,5]]})",
                 "x", 80, 40),
           stage("wide", "cast_transform", R"({"in_dtype": "bfloat16", "out_dtype": "float32",
             "input_shapes": [[1,4,5]], "output_shapes": [[1,4,5]]})",
                 "sliced", 40, 80),
       }) {
    json["plugins"].push_back(added);
  }
  return json;
}

}  // namespace

TEST(the_example_configures_all_three_ops) {
  const Manifest manifest = Manifest::load(example_path);
  const auto params = for_preproc(manifest);
  ops::OutputParams expected{Type::int8,
                             Layout::parse("mla:32x128x3"),
                             {.multiplier = 255, .zero_point = -128},
                             Rounding::even};
  expected.is_quantization_fixed = expected.expects_unit_range = true;
  EXPECT(params.width == 640 && params.height == 640 && params.output == expected);
  // These tensors are not pictures, so their range is unknown.
  expected.expects_unit_range = false;
  EXPECT(for_quanttess(manifest, {{640, 640, 3}}) == expected);
  EXPECT(for_quanttess(manifest, {{1, 3, 640, 640}, Type::float32, Layout::parse("NCHW")}) ==
         expected);

  const Heads heads(manifest);
  EXPECT(heads.raw.output_bytes == std::vector<size_t>{19200});
  EXPECT(heads.raw.heads.at(1).offset == 6400 && heads.raw.heads[1].bytes == 12800);
  const TensorSpec scores{.shape = {1, 20, 20, 20},
                          .type = Type::int8,
                          .layout = Layout::parse("mla-cblock:4x20x20"),
                          .quantization = {{1.0F / 256}, {-128}},
                          .name = "scores"};
  EXPECT(heads.params.inputs.at(1) == scores, heads.params.inputs[1]);
}

TEST(heads_follow_the_pass_through_in_any_stage_order) {
  Json json = example();
  for (const char* nodes : {"input_nodes", "output_nodes"}) {
    std::swap(json["plugins"][8][nodes][0], json["plugins"][8][nodes][1]);
  }
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    auto& stages = json["plugins"].get_ref<Json::array_t&>();
    std::shuffle(stages.begin(), stages.end(), random);
    const Heads heads(parse(json));
    EXPECT(heads.params.inputs.at(0).name == "scores" && heads.raw.heads[0].offset == 6400);
    EXPECT(heads.params.inputs.at(1).name == "boxes" && heads.raw.heads[1].offset == 0);
    EXPECT(for_preproc(parse(json)).width == 640);
  }
}

TEST(dense_packs_have_slices_reshapes_and_several_inputs) {
  const Manifest manifest = parse(dense_model());
  const auto params = for_preproc(manifest);
  EXPECT(params.width == 8 && params.height == 6 && params.channel_order == ChannelOrder::gray);
  EXPECT(params.output.type == Type::bfloat16 && params.output.layout == Layout::parse("NHWC"));
  EXPECT(for_quanttess(manifest, {{2, 8}}, "text") ==
         (ops::OutputParams{.type = Type::bfloat16, .is_quantization_fixed = true}));
  expect_error("not an image", [&] { for_preproc(manifest, {}, "text"); });
  expect_error("'sound' is not one of text, image", [&] { for_preproc(manifest, {}, "sound"); });

  const Heads heads(manifest);
  const TensorSpec& sliced = heads.params.inputs.at(0);
  EXPECT(sliced.shape == Shape({1, 4, 5}) && sliced.type == Type::bfloat16, sliced);
  EXPECT((sliced.strides == Strides{{80, 16, 2}, 20}));
  const TensorSpec& flat = heads.params.inputs.at(1);
  EXPECT(flat.to_string() == "int8 1x50 mla-cblock:1x1x32" && flat.quantization.scale(0) == 1,
         flat);
  EXPECT(heads.raw.heads[1].output == 1 && heads.raw.heads[1].bytes == 64);
}

TEST(quantisation_may_be_per_channel) {
  const Manifest manifest =
      changed({{param(0, "channel_params"), Json::parse("[[255,-128],[250,-120],[240,-110]]")},
               {param(5, "channel_params"), Json::parse("[[1,0],[2,1],[4,2],[8,3]]")}});
  const auto quantization = for_preproc(manifest).output.quantization;
  EXPECT((quantization.channel_multipliers == std::vector<double>{255, 250, 240}));
  EXPECT(quantization.channel_zero_points.at(2) == -110 && !quantization.multiplier);
  EXPECT((Heads(manifest).params.inputs[0].quantization ==
          Quantization{{1, 0.5, 0.25, 0.125}, {0, 1, 2, 3}, 3}));
}

TEST(settings_may_repeat_the_model_but_not_contradict_it) {
  const Manifest manifest = parse(example());
  const auto with = [&](const ops::OutputParams& output) {
    return for_preproc(manifest, {.input = {}, .width = 640, .output = output}).output;
  };
  EXPECT(with({Type::int8, {}, {.scale = 0.00392157, .zero_point = -128}}) == with({}));
  expect_error("type=uint8 contradicts", [&] { with({Type::uint8}); });
  expect_error("layout=NHWC", [&] { with({.layout = Layout::parse("NHWC")}); });
  expect_error("scale=0.004", [&] { with({.quantization = {.scale = 0.004}}); });
  expect_error("multiplier=nan", [&] { with({.quantization = {.multiplier = NAN}}); });
  expect_error("zero-point=0", [&] { with({.quantization = {.zero_point = 0}}); });
  expect_error("rounding=up", [&] { with({.rounding = Rounding::up}); });
  expect_error("height=320", [&] { for_preproc(manifest, {.input = {}, .height = 320}); });
  expect_error("batch-size=4", [&] { for_preproc(manifest, {.input = {}, .batch_size = 4}); });
  expect_error("channel-order=gray",
               [&] { for_preproc(manifest, {.input = {}, .channel_order = ChannelOrder::gray}); });
  expect_error("head 'scores': multiplier=8", [&] { Heads(manifest, {.multiplier = 8}); });
  expect_error("1x3x640x640", [&] { for_quanttess(manifest, {{1, 3, 640, 640}}); });
  expect_error("has no scale", [&] { for_quanttess(manifest, {{640, 640, 3}, Type::uint8}); });
}

TEST(an_input_range_far_from_the_pixels_is_an_error) {
  const auto ranged = [](double low, double high) {
    return changed({{"/input_nodes/0/input_range", {low, high}}});
  };
  expect_error("pixel-max=255", [&] { for_preproc(ranged(0, 255)); });
  expect_error("mean=0.5 std=0.5", [&] { for_preproc(ranged(-1, 1)); });
  expect_error("mean=0.485", [&] { for_preproc(ranged(-2.1, 2.6)); });
  EXPECT(for_preproc(ranged(0.02, 0.97)).width == 640);
  EXPECT(for_preproc(ranged(0, 255), {.input = {}, .pixel_max = 255}).width == 640);
  const FrameSpec video{&pixel_format("RGB"), 640, 640};
  expect_error("on preproc, set", [&] { for_quanttess(ranged(0, 255), video.as_tensor(1920)); });
}

TEST(an_unknown_kernel_matters_only_on_the_path_in_use) {
  const Manifest manifest = changed({{"/plugins/5/config_params/kernel", "softmax"}});
  EXPECT(for_preproc(manifest).width == 640);
  expect_error("stage 'dequantize_boxes': kernel 'softmax'", [&] { Heads{manifest}; });
}

TEST(inconsistent_manifests_name_the_stage) {
  const std::vector<std::tuple<std::string, Json, std::string>> cases{
      {param(0, "channel_params/0/0"), 0, "'quantize': channel_params has 0"},
      {param(0, "channel_params/0/1"), 300, "'quantize': zero-point 300"},
      {param(0, "rounding"), "UPWARD", "'quantize': rounding has \"UPWARD\""},
      {param(0, "num_bits"), 4, "'quantize': num_bits is 4"},
      {param(0, "input_shapes/0/1"), 1e15, "'quantize': the size"},
      {param(1, "frame_type"), "int16", "'tessellate': frame_type is int16"},
      {param(1, "slice_shape/0"), 0, "'tessellate': layout"},
      {param(1, "align_c16"), true, "'tessellate': int8 1x640x640x3 mla-c16:32x128x3 takes"},
      {param(1, "cblock"), "no", "'tessellate': cblock has"},
      {param(3, "tensor_shapes/1/1"), 100, "'unpack': int8 1x100"},
      {param(4, "frame_shape/1"), 21, "'detessellate_boxes': int8 1x21x20x4"},
      {param(7, "input_data_type"), "int16", "'dequantize_scores': input_data_type"},
      {"/plugins/1/input_nodes/0/size", 5, "'tessellate': node 'quantized' has a size of 5"},
      {"/plugins/1/input_nodes/0/name", "lost", "'tessellate': nothing writes its node 'lost'"},
      {"/plugins/1/input_nodes/0/name", "tiles", "'tessellate': a cycle"},
      {"/plugins/4/output_nodes/0/name", "raw", "'detessellate_boxes': node 'raw' also comes"},
      {"/plugins/2/processor", "A65", "no stage whose processor is MLA"},
      {"/plugins/2", 7, "plugins[2]: name is missing"},
  };
  for (const auto& row : cases) {
    expect_error(std::get<2>(row), [&] {
      const Manifest manifest = changed({{std::get<0>(row), std::get<1>(row)}});
      for_preproc(manifest);
      Heads{manifest};
    });
  }
}

TEST(any_value_anywhere_gives_a_result_or_an_error) {
  const Json values = Json::parse(R"([null, -1, 0, 3, 0.5, 1e300, 4e15, "", "raw", [], [[]], {}])");
  int refused = 0;
  for (const Json& original : {example(), dense_model()}) {
    const Json leaves = original.flatten();
    size_t iteration = 0;
    for (const auto& leaf : leaves.items()) {
      for (Json::json_pointer at(leaf.key()); !at.empty(); at.pop_back()) {
        Json json = original;
        json[at] = values[iteration++ % values.size()];
        try {
          const Manifest manifest = parse(json);
          for_preproc(manifest);
          const Heads heads(manifest);
          for (size_t index = 0; index < heads.raw.heads.size(); ++index) {
            const auto [output, offset, bytes] = heads.raw.heads[index];
            EXPECT(heads.params.inputs[index].requirements().bytes <= bytes);
            EXPECT(offset + bytes <= heads.raw.output_bytes.at(output));
          }
        } catch (const Error& error) {
          EXPECT(std::string_view(error.what()).starts_with("model 'm.json': "), error.what());
          ++refused;
        }
      }
    }
  }
  EXPECT(refused > 1000, refused);
}

TEST(rejects_oversized_or_truncated_files) {
  const std::string json = example().dump();
  EXPECT(for_preproc(Manifest::parse("\xEF\xBB\xBF" + json + "\r\n", "m")).width == 640);
  for (size_t size = 0; size < json.size(); size += 37) {
    expect_error("not JSON", [&] { Manifest::parse(json.substr(0, size), "m"); });
  }
  expect_error("64 levels", [] { Manifest::parse(std::string(1 << 20, '['), "m"); });
  expect_error("lists and objects", [] {
    Manifest::parse(text::join(std::vector<std::string_view>(1 << 20, "{}"), ","), "m");
  });
  expect_error("16 MiB", [&] { Manifest::parse(json + std::string(16 << 20, ' '), "m"); });
  expect_error("model 'absent.json': ", [] { Manifest::load("absent.json"); });
  expect_error("not a file", [] { Manifest::load(TESSERA_SOURCE_DIR); });

  Json many = example();
  for (int extra = 0; extra < 15; ++extra) {
    many["plugins"][8]["input_nodes"].push_back({{"name", "boxes"}, {"size", 6400}});
    many["plugins"][8]["output_nodes"].push_back({{"name", text::concat(extra)}, {"size", 6400}});
  }
  expect_error("17 heads", [&] { Heads{parse(many)}; });
}

TEST(parses_a_real_sdk_2_manifest) {
  const std::string path = test::get_test_data_path("mla/yolov8n_int8_mpk.json");
  const Manifest manifest = Manifest::load(path);
  const ops::OutputParams output = for_preproc(manifest).output;
  EXPECT(output.layout == Layout::parse("mla:32x128x3"));
  EXPECT(output.quantization.multiplier == 254.9999849195601);
  const Heads heads(manifest);
  EXPECT(heads.params.inputs.size() == 6 && heads.raw.heads[5].offset == 1209600 - 32000);
  EXPECT(heads.params.inputs[3].to_string() == "int8 1x80x80x80 mla-cblock:1x80x80");
  EXPECT(heads.params.inputs[3].name == "dequantize_5/class_prob_0");
}

TEST(parses_a_real_sdk_3_manifest) {
  const std::string path = test::get_test_data_path("mla/efficientsam3_mpk.json");
  const Manifest manifest = Manifest::load(path);
  EXPECT(for_preproc(manifest).width == 1008);
  EXPECT(for_quanttess(manifest, {{1, 17, 256}}, "text").type == Type::bfloat16);
  const Heads heads(manifest);
  EXPECT((heads.raw.output_bytes == std::vector<size_t>{3200, 14745600}));
  EXPECT((heads.params.inputs.at(0).strides == Strides{{3200, 16, 2}, 0}));
  EXPECT(heads.params.inputs.at(1).to_string() == "bfloat16 1x192x192x200 NHWC");
}
