#include "cases.h"

#include <cmath>
#include <cstring>
#include <fstream>
#include <random>

#include "tessera/model/model.h"
#include "tessera/ops/argmax.h"
#include "tessera/ops/boxdec.h"
#include "tessera/ops/quanttess.h"
#include "tessera/ops/topk.h"

namespace tessera::bench {
namespace {

using Floats = std::vector<float>;

Floats make_noise(int64_t count, float minimum, float maximum) {
  std::minstd_rand random(count);
  Floats values(count);
  for (float& value : values) value = minimum + (maximum - minimum) * 0x1p-31F * random();
  return values;
}

/// `values` are NHWC, or in the order of `shape` if there is no `layout`.
StoredTensor store_values(const Shape& shape, const Floats& values, Type type = Type::float32,
                          const std::string& layout = {}, const Quantization& quantization = {}) {
  ops::quanttess::Params params{.input = {shape}, .output = {.type = type, .check_range = false}};
  if (!layout.empty()) {
    params.input.layout = Layout::parse("NHWC");
    params.output.layout = Layout::parse(layout);
  }
  if (type == Type::int8) {
    params.output.quantization.scale = quantization.scale(0);
    params.output.quantization.zero_point = quantization.zero_point(0);
  }
  const ops::quanttess::Plan plan(params);
  StoredTensor tensor{plan.output(), std::make_shared<Memory>(plan.output_requirements())};
  const Memory workspace(plan.workspace_requirements());
  run(plan, plan.input_view(std::as_bytes(std::span(values))),
      plan.output_view(tensor.memory->bytes()), workspace.bytes());
  return tensor;
}

/// The values of YOLOv8's raw heads at strides 8, 16 and 32, as NHWC.
struct Scene {
  ImageSize size;
  int64_t class_count;
  std::array<Floats, 3> bins = {};
  std::array<Floats, 3> scores = {};
  Quantization bin_quantization[3] = {{{0.1F}, {-34}}, {{0.1F}, {-34}}, {{0.1F}, {-34}}};
  Quantization score_quantization[3] = {
      {{0.0039F}, {-128}}, {{0.0039F}, {-128}}, {{0.0039F}, {-128}}};

  Shape get_shape(int level, int64_t channel_count) const {
    return {1, size.height / (8 << level), size.width / (8 << level), channel_count};
  }
};

/// Each object has ten candidates, in 5x2 cells. With `has_all_classes`, every score passes.
Scene make_scene(ImageSize size, int64_t class_count, int64_t candidate_count,
                 bool has_all_classes = false) {
  Scene scene{size, class_count};
  std::minstd_rand random(1);
  for (int level = 0; level < 3; ++level) {
    const Shape grid = scene.get_shape(level, 1);
    scene.bins[level] = make_noise(grid.elements() * 64, -2, 2);
    scene.scores[level] = has_all_classes ? make_noise(grid.elements() * class_count, 0.3F, 0.95F)
                                          : make_noise(grid.elements() * class_count, 0, 0.02F);
    std::vector<std::pair<int64_t, int64_t>> objects;
    for (int64_t y = 0; y + 2 <= grid[1]; y += 2) {
      for (int64_t x = 0; x + 5 <= grid[2]; x += 5) objects.emplace_back(x, y);
    }
    std::ranges::shuffle(objects, random);
    objects.resize(
        std::min<size_t>(objects.size(), std::lround(candidate_count * (16 >> 2 * level) / 210.0)));
    for (const auto& [x, y] : objects) {
      const int64_t class_id = random() % class_count;
      const int64_t margin = 1 + random() % 8;
      for (int64_t index = 0; index < 10; ++index) {
        const int64_t cell = (y + index / 5) * grid[2] + x + index % 5;
        scene.scores[level][cell * class_count + class_id] = 0.3F + 0.65F * 0x1p-31F * random();
        const std::array distances{index % 5, index / 5, 4 - index % 5, 1 - index / 5};
        for (int64_t side = 0; side < 4; ++side)
          scene.bins[level][cell * 64 + side * 16 + distances[side] + margin] = 9;
      }
    }
  }
  return scene;
}

Scene load_real_scene(const std::filesystem::path& directory) {
  ops::detessdequant::Params params{};
  model::Manifest::load(directory / "mla/yolov8n_int8_mpk.json").configure(params);
  std::ifstream file(directory / "models/agpl/yolov8_heads.bin", std::ios::binary);
  Scene scene{{640, 640}, 80};
  for (size_t head = 0; head < 6; ++head) {
    const Quantization& quantization = params.inputs[head].quantization;
    (head < 3 ? scene.bin_quantization : scene.score_quantization)[head % 3] = quantization;
    Floats& values = (head < 3 ? scene.bins : scene.scores)[head % 3];
    values.resize(params.inputs[head].shape.elements());
    for (float& value : values)
      value =
          (static_cast<int8_t>(file.get()) - quantization.zero_point(0)) * quantization.scale(0);
  }
  if (!file) throw_error("cannot read yolov8_heads.bin in ", directory.string());
  return scene;
}

DecoderJob bind_boxdec(DecoderJob job, const Scene& scene, const char* format, int keypoints = 0) {
  ops::boxdec::Params params{
      .inputs = {}, .format = format, .keypoints = keypoints, .input_size = scene.size};
  for (const StoredTensor& input : job.inputs) params.inputs.push_back(input.spec);
  job.launch_line = text::concat("boxdec format=", format, " keypoints=", keypoints,
                                 " input-size=", scene.size.width, 'x', scene.size.height);
  bind_plan(job, ops::boxdec::Plan(params), [](auto& plan, auto& in, auto& out, auto workspace) {
    run(plan, in, {}, out, workspace);
  });
  return job;
}

enum class Extras : uint8_t { none, keypoints, masks };

StoredTensor make_prototypes(const Scene& scene, Type type, const std::string& layout) {
  const Shape shape{1, scene.size.height / 4, scene.size.width / 4, 32};
  return store_values(shape, make_noise(shape.elements(), -1, 1), type, layout, {{0.01F}});
}

/// Calls visit(box, scores) for each cell, with its centre and size in pixels.
void for_each_cell(const Scene& scene,
                   const std::function<void(std::array<float, 4>, std::span<const float>)>& visit) {
  for (int level = 0; level < 3; ++level) {
    const Shape grid = scene.get_shape(level, 1);
    for (int64_t cell = 0; cell < grid.elements(); ++cell) {
      std::array<float, 4> sides{};
      for (int side = 0; side < 4; ++side) {
        float sum = 0;
        for (int bin = 0; bin < 16; ++bin) {
          const float weight = std::exp(scene.bins[level][cell * 64 + side * 16 + bin]);
          sum += weight;
          sides[side] += weight * bin;
        }
        sides[side] *= (8 << level) / sum;
      }
      const auto [y, x] = std::div(cell, grid[2]);
      visit({(x + 0.5F) * (8 << level) + (sides[2] - sides[0]) / 2,
             (y + 0.5F) * (8 << level) + (sides[3] - sides[1]) / 2, sides[0] + sides[2],
             sides[1] + sides[3]},
            std::span(scene.scores[level]).subspan(cell * scene.class_count, scene.class_count));
    }
  }
}

DecoderJob make_joined_job(const Scene& scene, Extras extras = Extras::none,
                           Type type = Type::float32) {
  const int64_t cell_count = scene.size.width * scene.size.height / 1024 * 21;
  const int64_t extra_count = extras == Extras::keypoints ? 51 : extras == Extras::masks ? 32 : 0;
  const Shape shape{1, 4 + scene.class_count + extra_count, cell_count};
  Floats values = make_noise(shape.elements(), -1, 1);
  int64_t cell = 0;
  for_each_cell(scene, [&](std::array<float, 4> box, std::span<const float> scores) {
    for (int64_t channel = 0; channel < 4 + scene.class_count; ++channel)
      values[channel * cell_count + cell] = channel < 4 ? box[channel] : scores[channel - 4];
    ++cell;
  });
  DecoderJob job{{}, {store_values(shape, values, type)}};
  const int64_t row_bytes = type_info(type).bytes(cell_count);
  job.scores = {
      job.inputs[0].memory->bytes().subspan(4 * row_bytes, scene.class_count * row_bytes)};
  if (extras == Extras::masks) {
    job.inputs.push_back(make_prototypes(scene, type, "NCHW"));
    job.scores.emplace_back(job.inputs[1].memory->bytes());
  }
  return bind_boxdec(job, scene, "yolov8", extras == Extras::keypoints ? 17 : 0);
}

/// With no `layout`, in the MLA's tiles of one row.
DecoderJob make_raw_job(const Scene& scene, Extras extras = Extras::none,
                        const std::string& layout = {}) {
  DecoderJob job;
  const auto add_head = [&](int level, const Floats& values, const Quantization& quantization) {
    const Shape shape =
        scene.get_shape(level, values.size() / scene.get_shape(level, 1).elements());
    job.inputs.push_back(store_values(
        shape, values, Type::int8,
        layout.empty() ? text::concat("mla-cblock:1x", shape[2], 'x', shape[3]) : layout,
        quantization));
  };
  for (int level = 0; level < 3; ++level) {
    add_head(level, scene.bins[level], scene.bin_quantization[level]);
    add_head(level, scene.scores[level], scene.score_quantization[level]);
    job.scores.emplace_back(job.inputs.back().memory->bytes());
    if (extras == Extras::none) continue;
    const Shape shape = scene.get_shape(level, extras == Extras::masks ? 32 : 51);
    add_head(level, make_noise(shape.elements(), -1, 1), {{0.01F}});
  }
  if (extras == Extras::masks) {
    job.inputs.push_back(make_prototypes(scene, Type::int8, "mla-cblock:1x160x32"));
    job.scores.emplace_back(job.inputs.back().memory->bytes());
  }
  return bind_boxdec(job, scene, "yolov8", extras == Extras::keypoints ? 17 : 0);
}

/// One of each cell's three anchors has its scores.
DecoderJob make_yolov5_job(const Scene& scene) {
  Floats values;
  for_each_cell(scene, [&](std::array<float, 4> box, std::span<const float> scores) {
    for (int anchor = 0; anchor < 3; ++anchor) {
      values.append_range(box);
      values.push_back(anchor == 0 ? std::ranges::max(scores) * 1.05F : 0);
      values.append_range(scores);
    }
  });
  DecoderJob job{{}, {store_values({1, std::ssize(values) / 85, 85}, values)}};
  job.scores = {job.inputs[0].memory->bytes()};
  return bind_boxdec(job, scene, "yolov5");
}

DecoderJob make_argmax_job(const Shape& shape, Type type, const std::string& layout) {
  DecoderJob job{
      "argmax",
      {store_values(shape, make_noise(shape.elements(), -8, 8), type, layout, {{0.07F}})}};
  job.scores = {job.inputs[0].memory->bytes()};
  bind_plan(
      job, ops::argmax::Plan({job.inputs[0].spec}),
      [](auto& plan, auto& in, auto& out, auto workspace) { run(plan, in[0], out[0], workspace); });
  return job;
}

DecoderJob make_topk_job(int64_t class_count) {
  DecoderJob job{"topk", {store_values({1, class_count}, make_noise(class_count, -8, 8))}};
  job.scores = {job.inputs[0].memory->bytes()};
  bind_plan(
      job, ops::topk::Plan({job.inputs[0].spec}),
      [](auto& plan, auto& in, auto& out, auto workspace) { run(plan, in[0], out, workspace); });
  return job;
}

}  // namespace

std::vector<DecoderCase> list_decoder_cases(std::span<const std::string_view> filters) {
  std::vector<DecoderCase> cases;
  const auto add_scene = [&](const std::string& name, const std::function<Scene()>& make,
                             Extras extras = Extras::none) {
    const bool has_peers = extras == Extras::none;
    cases.push_back({name + ", float32 joined", [=] { return make_joined_job(make(), extras); },
                     has_peers ? DecoderPeer::joined_nms : DecoderPeer::none});
    cases.push_back({name + ", int8 tiles", [=] { return make_raw_job(make(), extras); },
                     has_peers ? DecoderPeer::tiled_nms : DecoderPeer::none});
  };
  const auto make_sparse_scene = [] { return make_scene({640, 640}, 80, 130); };
  if (const char* directory = std::getenv("TESSERA_TEST_DATA"))
    add_scene("real heads", [=] { return load_real_scene(directory); });
  add_scene("130 candidates", make_sparse_scene);
  add_scene("3000 candidates", [] { return make_scene({640, 640}, 80, 3000); });
  add_scene("every cell", [] { return make_scene({640, 640}, 80, 8400); });
  add_scene("every score", [] { return make_scene({640, 640}, 80, 8400, true); });
  add_scene("1 class", [] { return make_scene({640, 640}, 1, 130); });
  add_scene("1000 classes", [] { return make_scene({640, 640}, 1000, 130); });
  add_scene("416x224, 7 classes", [] { return make_scene({416, 224}, 7, 130); });
  add_scene("1280x736, 37 classes", [] { return make_scene({1280, 736}, 37, 130); });
  add_scene("keypoints", [] { return make_scene({640, 640}, 1, 130); }, Extras::keypoints);
  add_scene("masks", make_sparse_scene, Extras::masks);
  cases.push_back({"float16 joined", [=] {
                     return make_joined_job(make_sparse_scene(), Extras::none, Type::float16);
                   }});
  for (const std::string layout : {"NHWC", "NCHW"}) {
    cases.push_back({"int8 " + layout + " heads",
                     [=] { return make_raw_job(make_sparse_scene(), Extras::none, layout); }});
  }
  cases.push_back({"YOLOv5, float32", [=] { return make_yolov5_job(make_sparse_scene()); }});
  for (const Shape& shape : {Shape{1, 512, 512, 19}, Shape{1, 129, 257, 150}}) {
    for (const Type type : {Type::float32, Type::int8}) {
      for (const std::string layout : {"NCHW", "NHWC"}) {
        cases.push_back({text::concat("argmax ", shape[3], 'x', shape[1], 'x', shape[2], ", ", type,
                                      ' ', layout),
                         [=] { return make_argmax_job(shape, type, layout); }});
      }
    }
  }
  for (const int64_t class_count : {1000, 21843}) {
    cases.push_back({text::concat("topk of ", class_count),
                     [=] { return make_topk_job(class_count); }, DecoderPeer::partial_sort});
  }
  std::erase_if(cases, [&](const DecoderCase& entry) {
    return !std::ranges::all_of(filters, [&](auto text) { return entry.name.contains(text); });
  });
  return cases;
}

}  // namespace tessera::bench
