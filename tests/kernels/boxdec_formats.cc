// Each head format against the reference, on random heads in every type and layout.
#include "decoder_cases.h"
#include "support/reference_detection.h"
#include "tessera/ops/boxdec.h"

namespace tessera::test::boxdec_formats {
namespace {

using reference::BoxRule;
using reference::DetectorCell;
using CellField = std::vector<double> DetectorCell::*;
using Fields = std::vector<CellField>;
constexpr CellField box = &DetectorCell::box;
constexpr CellField objectness = &DetectorCell::objectness;
constexpr CellField scores = &DetectorCell::scores;
constexpr CellField class_id = &DetectorCell::class_id;
constexpr CellField keypoints = &DetectorCell::keypoints;
constexpr CellField coefficients = &DetectorCell::coefficients;

struct CellRange {
  int64_t first;
  int64_t count;
  int64_t grid_width = 0;
};

enum class Arrangement : uint8_t { table, transposed_table, grid, anchor_grids, column };

/// A random model's output: its cells, and the tensors that store them.
struct RandomModel {
  RandomModel(uint64_t seed, const std::string& format) : random(seed), rules{format} {
    rules.has_logits = random.one_in(2);
  }

  void add_level(int64_t stride, std::array<double, 2> anchor = {}) {
    const int64_t grid_width = ceil_div(size.width, stride);
    levels.push_back({get_cell_count(), grid_width * ceil_div(size.height, stride), grid_width});
    for (int64_t i = 0; i < levels.back().count; ++i) {
      const auto [y, x] = std::div(i, grid_width);
      for (auto& cells : images) cells.push_back({double(x), double(y), double(stride), anchor});
    }
  }
  void add_levels(int64_t count) {
    for (int64_t level = 0; level < count; ++level) add_level(8 << level);
  }
  /// For decoded boxes. Pixels and scores do not fit one narrow type.
  void add_rows(int64_t count) {
    for (auto& cells : images) cells.resize(count);
    const bool is_normalized = !is_precise || random.one_in(2);
    if (is_normalized) rules.unit = {double(size.width), double(size.height)};
    params.box_units = is_normalized ? BoxUnits::normalized : BoxUnits::pixels;
    for_each_cell([&](DetectorCell& cell) {
      for (int i = 0; i < 4; ++i) {
        const int axis = (i + (rules.box_rule == BoxRule::corners_yx)) % 2;
        const double unit = is_normalized ? 1 : axis == 0 ? size.width : size.height;
        const double start = i >= 2 && rules.box_rule != BoxRule::center ? cell.box[i - 2] : 0;
        cell.box.push_back(start + unit * random.real(i < 2 ? 0.1 : -0.02, 0.5));
      }
    });
  }
  int64_t get_cell_count() const { return std::ssize(images[0]); }
  int64_t get_pyramid_cell_count() const { return size.width * size.height / 1024 * 21; }

  void for_each_cell(const std::function<void(DetectorCell&)>& visit) {
    for (auto& cells : images) std::ranges::for_each(cells, visit);
  }
  void fill_field(CellField field, int64_t count, double minimum, double maximum) {
    for_each_cell([&](DetectorCell& cell) {
      while (std::ssize(cell.*field) < count)
        (cell.*field).push_back(random.real(minimum, maximum));
    });
  }
  void fill_scores(CellField field, int64_t count) {
    fill_field(field, count, rules.has_logits ? -7 : 0, rules.has_logits ? -2 : 0.2);
    const int64_t period = random.pick({1, 3, 20});
    for_each_cell([&](DetectorCell& cell) {
      for (int64_t hits = random.one_in(period) ? random.between(1, 3) : 0; hits > 0; --hits) {
        (cell.*field)[random.between(0, count - 1)] =
            rules.has_logits ? random.real(-2, 4) : random.real(0.2, 0.98);
      }
      if (!has_junk || !random.one_in(10)) return;
      (cell.*field)[random.between(0, count - 1)] = NAN;
      if (random.one_in(3)) std::ranges::fill(cell.*field, random.pick({INFINITY, -INFINITY}));
      if (random.one_in(2))
        cell.box[random.between(0, 3)] = random.pick({NAN, INFINITY, -INFINITY});
    });
  }
  /// Keypoints or masks, or neither.
  void fill_extras() {
    const int64_t kind = random.between(0, 3);
    if (kind == 0) params.keypoints = random.pick({1, 5, 17});
    fill_field(keypoints, 3 * params.keypoints, -1, 1);
    if (kind != 1) return;
    fill_field(coefficients, 32, -1, 1);
    prototypes.resize(images.size() * size.width * size.height / 16 * 32);
    for (double& value : prototypes) value = random.real(-1, 1);
  }

  /// `elements` are in the order image, cell, channel.
  void store_elements(const std::vector<double*>& elements, CellRange cells,
                      Arrangement arrangement, const std::string& name = {}) {
    const int64_t image_count = std::ssize(images);
    const int64_t channel_count = std::ssize(elements) / image_count / cells.count;
    const bool is_grid = arrangement == Arrangement::grid;
    const int64_t width = cells.grid_width > 0 && is_grid ? cells.grid_width : cells.count;
    const Shape shape{image_count, cells.count / width, width, channel_count};
    TensorSpec spec{.shape = shape, .name = name};
    spec.type = is_precise ? random.pick({Type::float32, Type::float32, Type::float16})
                           : pick_decodable_type(random);
    std::vector<int64_t> axes;
    do {
      const bool is_plain = !type_info(spec.type).is_block_scaled() && random.one_in(4);
      spec.layout = is_plain ? Layout() : random.layout("NHWC", spec.type);
      axes = find_axes("NHWC", spec.layout);
    } while (is_grid && ((spec.layout.axes().empty() && !allows_unnamed_grids) ||
                         !std::ranges::is_sorted(
                             axes | std::views::filter([](int64_t axis) { return axis < 3; }))));
    if (!is_grid) axes = {0, 1, 2, 3};
    if (arrangement == Arrangement::transposed_table) axes = {0, 1, 3, 2};
    spec.shape = {shape[axes[0]], shape[axes[1]], shape[axes[2]], shape[axes[3]]};
    if (arrangement == Arrangement::anchor_grids) {
      spec.shape = {image_count, 3, cells.count / 3 / cells.grid_width, cells.grid_width,
                    channel_count};
      spec.layout = random.layout("NDHWC", spec.type);
    } else if (!is_grid && spec.layout.is_unspecified()) {
      spec.shape = {image_count, spec.shape[2], spec.shape[3]};
      if (arrangement == Arrangement::column) spec.shape = {image_count, cells.count};
    }
    const std::vector<double*> ordered = reference::transposed(elements, shape, axes);
    std::vector<double> values;
    values.reserve(ordered.size());
    for (const double* element : ordered) values.push_back(*element);
    tensors.push_back(store_randomly(random, spec, values));
    for (size_t i = 0; i < values.size(); ++i) *ordered[i] = values[i];
  }
  /// With `anchor_count`, a row has the fields of that many consecutive levels.
  void store_fields(const Fields& fields, CellRange cells, Arrangement arrangement,
                    const std::string& name = {}, int64_t anchor_count = 1) {
    std::vector<double*> elements;
    for (auto& image : images) {
      for (int64_t i = 0; i < cells.count * anchor_count; ++i) {
        DetectorCell& cell = image[cells.first + i % anchor_count * cells.count + i / anchor_count];
        for (const CellField field : fields) {
          for (double& value : cell.*field) elements.push_back(&value);
        }
      }
    }
    if (!elements.empty()) store_elements(elements, cells, arrangement, name);
  }
  void store_table(const Fields& fields, Arrangement arrangement = Arrangement::table,
                   const std::string& name = {}) {
    store_fields(fields, {0, get_cell_count()}, arrangement, name);
  }
  void store_values(std::vector<double>& values, CellRange cells, Arrangement arrangement) {
    std::vector<double*> elements;
    elements.reserve(values.size());
    for (double& value : values) elements.push_back(&value);
    if (!elements.empty()) store_elements(elements, cells, arrangement);
  }
  void store_prototypes() {
    store_values(prototypes, {0, size.width * size.height / 16, size.width / 4}, Arrangement::grid);
  }

  Random random;
  reference::DetectorRules rules;
  ops::boxdec::Params params{};
  ImageSize size{32 * random.between(2, 3), 32 * random.between(1, 2)};
  int64_t class_count = random.pick<int64_t>({2, 3, 5, 20, 37, 80, 130});
  /// Whether the types are float32 and float16.
  bool is_precise = random.one_in(3);
  bool has_junk = is_precise && random.one_in(2);
  bool allows_unnamed_grids = random.one_in(2);
  std::vector<std::vector<DetectorCell>> images{random.pick<size_t>({1, 1, 2, 3})};
  std::vector<CellRange> levels;
  /// NHWC.
  std::vector<double> prototypes;
  /// Of each image, if the model states them.
  std::vector<double> valid_counts;
  std::vector<StoredTensor> tensors;
};

/// Returns the count of boxes compared.
int64_t check_image(const RandomModel& model, size_t image,
                    const reference::DetectedBoxes& expected, const DecoderOutputs& outputs) {
  const auto get_image = [&](size_t output) {
    const size_t count = outputs[output].size() / model.images.size();
    return std::span(outputs[output]).subspan(image * count, count);
  };
  EXPECT(outputs[0][image] == expected.boxes.size(), outputs[0][image], " boxes, not ",
         expected.boxes.size());
  std::vector<double> rows;
  std::vector<double> points;
  for (const reference::DetectedBox& detected : expected.boxes) {
    rows.append_range(detected.corners);
    rows.insert(rows.end(), {detected.score, double(detected.class_id)});
    points.append_range(reference::decode_keypoints(model.rules, *detected.cell));
  }
  rows.resize(6 * model.rules.max_box_count);
  expect_close(get_image(1), rows, 3e-4);
  const bool has_keypoints = !model.images[0][0].keypoints.empty();
  EXPECT(outputs.size() == 2U + has_keypoints + !model.prototypes.empty());
  if (has_keypoints) {
    points.resize(get_image(2).size());
    expect_close(get_image(2), points);
  }
  for (size_t pixel = 0; !model.prototypes.empty() && pixel < get_image(2).size(); ++pixel) {
    const auto [y, x] = std::div(int64_t(pixel), model.size.width / 4);
    const int instance = reference::find_instance(
        expected.boxes, 4.0 * x + 2, 4.0 * y + 2,
        std::span(model.prototypes).subspan((image * get_image(2).size() + pixel) * 32, 32));
    EXPECT(instance < 0 || get_image(2)[pixel] == instance, "pixel ", pixel);
  }
  return std::ssize(expected.boxes);
}

void check_format(const std::string& format, const std::function<void(RandomModel&)>& build) {
  const int case_count = get_case_count(40);
  int64_t box_count = 0;
  for (int seed = 0; seed < case_count; ++seed) {
    RandomModel model(seed, format);
    build(model);
    Random& random = model.random;
    reference::DetectorRules& rules = model.rules;
    ops::boxdec::Params& params = model.params;
    std::string context = text::concat("seed ", seed);
    for (const StoredTensor& tensor : model.tensors) {
      params.inputs.push_back(tensor.spec);
      context += text::concat(", ", tensor.spec);
    }
    params.format = format;
    params.input_size = model.size;
    params.threshold = rules.threshold = random.pick({0.0137, 0.2537, 0.2537, 0.6137});
    params.iou = rules.iou = random.pick({0.1137, 0.4537, 0.7137, 1.0});
    params.class_agnostic = rules.is_class_agnostic = random.one_in(3);
    params.max_boxes = rules.max_box_count = random.pick({1, 7, 40, 300});
    params.max_parts = 3;
    params.labels.names.resize(model.class_count);
    if (random.one_in(5)) rules.classes = {int(model.class_count) - 1, 0};
    for (const int index : rules.classes) params.classes.push_back(text::concat(index));
    if (model.is_precise && !model.has_junk) {
      params.box_units = BoxUnits::automatic;
    } else {
      params.scores = rules.has_logits ? ScoreKind::logits : ScoreKind::probabilities;
    }
    std::vector<reference::DetectedBoxes> expected;
    for (std::span<const DetectorCell> cells : model.images) {
      if (!model.valid_counts.empty()) {
        cells = cells.first(
            std::clamp<int64_t>(std::lround(model.valid_counts[expected.size()]), 0, cells.size()));
      }
      expected.push_back(reference::detect_boxes(rules, cells));
    }
    for_each_target(context, [&] {
      const ops::boxdec::Plan plan(params);
      const DecoderOutputs outputs = run_decoder(
          plan, model.tensors, [&](auto& inputs, auto& views, auto workspace, Part part) {
            run(plan, inputs, {}, views, workspace, part);
          });
      for (size_t image = 0; image < expected.size(); ++image) {
        if (!expected[image].is_ambiguous)
          box_count += check_image(model, image, expected[image], outputs);
      }
    });
  }
  EXPECT(box_count > 3 * case_count, "only ", box_count, " boxes were compared");
}

TEST(yolov8_joined_matches_the_reference) {
  check_format("yolov8", [](RandomModel& model) {
    if (model.random.one_in(5)) model.class_count = 1;
    model.add_rows(model.get_pyramid_cell_count());
    model.fill_scores(scores, model.class_count);
    if (model.random.one_in(5)) {
      for (const CellField field : {box, scores})
        model.store_table({field}, Arrangement::transposed_table);
      return;
    }
    model.fill_extras();
    // A square table has its channels first.
    const DetectorCell& cell = model.images[0][0];
    const bool is_square = model.get_cell_count() == 4 + model.class_count +
                                                         std::ssize(cell.keypoints) +
                                                         std::ssize(cell.coefficients);
    model.store_table({box, scores, keypoints, coefficients}, is_square || model.random.one_in(2)
                                                                  ? Arrangement::transposed_table
                                                                  : Arrangement::table);
    model.store_prototypes();
    if (model.random.one_in(2)) std::ranges::reverse(model.tensors);
  });
}

TEST(yolov8_raw_matches_the_reference) {
  check_format("yolov8", [](RandomModel& model) {
    if (model.random.one_in(5)) model.class_count = 1;
    model.allows_unnamed_grids = false;
    model.rules.box_rule = BoxRule::distances_from_center;
    model.add_levels(model.random.between(2, 3));
    const bool has_bins = !model.random.one_in(3);
    model.fill_field(box, has_bins ? 64 : 4, has_bins ? -4 : -0.5, 4);
    model.fill_scores(scores, model.class_count);
    model.fill_extras();
    const bool is_joined = model.random.one_in(3);
    for (const CellRange& level : model.levels) {
      if (is_joined) {
        model.store_fields({box, scores, keypoints, coefficients}, level, Arrangement::grid);
        continue;
      }
      for (const CellField field : {box, scores, keypoints, coefficients})
        model.store_fields({field}, level, Arrangement::grid);
      if (model.params.keypoints > 0 || !model.prototypes.empty() || model.class_count != 80)
        continue;
      std::vector<double> score_sums(model.images.size() * level.count, 1);
      model.store_values(score_sums, level, Arrangement::grid);
    }
    model.store_prototypes();
  });
}

TEST(yolov5_decoded_matches_the_reference) {
  check_format("yolov5", [](RandomModel& model) {
    model.add_rows(3 * model.get_pyramid_cell_count());
    model.fill_scores(objectness, 1);
    model.fill_scores(scores, model.class_count);
    model.fill_extras();
    model.store_table({box, objectness, scores, keypoints, coefficients});
    model.store_prototypes();
  });
}

TEST(yolov5_raw_matches_the_reference) {
  check_format("yolov5", [](RandomModel& model) {
    model.rules.box_rule = BoxRule::anchored;
    std::vector<double> anchors{10, 13, 16,  30,  33, 23,  30,  61,  62,
                                45, 59, 119, 116, 90, 156, 198, 373, 326};
    if (model.random.one_in(2)) {
      for (double& side : anchors) side = model.random.real(4, 60);
      model.params.anchors = anchors;
    }
    for (size_t i = 0; i < 9; ++i)
      model.add_level(8 << i / 3, {anchors[2 * i], anchors[2 * i + 1]});
    model.fill_field(box, 4, model.rules.has_logits ? -2 : 0.1, model.rules.has_logits ? 2 : 0.9);
    model.fill_scores(objectness, 1);
    model.fill_scores(scores, model.class_count);
    const bool has_anchor_axis = model.random.one_in(2);
    for (const size_t index : {6, 0, 3}) {
      CellRange level = model.levels[index];
      if (has_anchor_axis) level.count *= 3;
      model.store_fields({box, objectness, scores}, level,
                         has_anchor_axis ? Arrangement::anchor_grids : Arrangement::grid, {},
                         has_anchor_axis ? 1 : 3);
    }
  });
}

TEST(yolox_matches_the_reference) {
  check_format("yolox", [](RandomModel& model) {
    model.rules.box_rule = BoxRule::exponential;
    model.add_levels(model.random.between(3, 4));
    model.fill_field(box, 4, -1, 2);
    model.fill_scores(objectness, 1);
    model.fill_scores(scores, model.class_count);
    model.store_table({box, objectness, scores});
  });
}

TEST(nanodet_matches_the_reference) {
  check_format("nanodet", [](RandomModel& model) {
    const bool is_plus = model.random.one_in(2);
    model.rules.box_rule =
        is_plus ? BoxRule::distances_from_corner : BoxRule::distances_from_center;
    model.add_levels(is_plus ? 4 : 3);
    model.fill_field(box, 32, -4, 4);
    model.fill_scores(scores, model.class_count);
    if (is_plus) return model.store_table({scores, box});
    for (const CellField field : {scores, box}) {
      for (const CellRange& level : model.levels)
        model.store_fields({field}, level, Arrangement::table);
    }
  });
}

TEST(yunet_matches_the_reference) {
  check_format("yunet", [](RandomModel& model) {
    model.class_count = 1;
    model.rules.box_rule = BoxRule::exponential;
    model.add_levels(3);
    model.fill_field(box, 4, -1, 2);
    model.fill_field(keypoints, 10, -2, 2);
    for (const CellField field : {scores, objectness}) model.fill_scores(field, 1);
    for (const CellField field : {scores, objectness, box, keypoints}) {
      for (const CellRange& level : model.levels)
        model.store_fields({field}, level, Arrangement::table);
    }
  });
}

void fill_selected_classes(RandomModel& model, BoxRule rule) {
  model.rules.box_rule = rule;
  model.rules.has_logits = false;
  model.class_count = 3;
  model.add_rows(model.random.between(5, 100));
  model.fill_scores(scores, 1);
  model.for_each_cell([&](DetectorCell& cell) {
    cell.class_id = {double(model.random.between(0, 2))};
    if (model.has_junk && model.random.one_in(10))
      cell.class_id = {model.random.pick<double>({NAN, -1, INFINITY})};
  });
}

TEST(end_to_end_matches_the_reference) {
  check_format("end-to-end", [](RandomModel& model) {
    fill_selected_classes(model, BoxRule::corners);
    model.fill_extras();
    model.store_table({box, scores, class_id, keypoints, coefficients});
    model.store_prototypes();
  });
}

TEST(tflite_matches_the_reference) {
  check_format("tflite", [](RandomModel& model) {
    fill_selected_classes(model, BoxRule::corners_yx);
    for (size_t image = 0; image < model.images.size(); ++image)
      model.valid_counts.push_back(model.random.between(0, model.get_cell_count() + 2));
    const bool is_version_2 = model.random.one_in(2);
    if (is_version_2) model.store_table({scores}, Arrangement::column);
    model.store_table({box});
    if (is_version_2) model.store_values(model.valid_counts, {0, 1}, Arrangement::column);
    model.store_table({class_id}, Arrangement::column);
    if (is_version_2) return;
    model.store_table({scores}, Arrangement::column);
    model.store_values(model.valid_counts, {0, 1}, Arrangement::column);
  });
}

void store_queries(RandomModel& model, int64_t channel_count) {
  model.add_rows(model.random.between(5, 100));
  model.fill_scores(scores, channel_count);
  model.store_table({scores}, Arrangement::table, "logits");
  model.store_table({box}, Arrangement::table, "boxes");
  if (model.random.one_in(2)) std::ranges::reverse(model.tensors);
}

TEST(ssd_matches_the_reference) {
  check_format("ssd", [](RandomModel& model) {
    model.rules.box_rule = BoxRule::corners;
    store_queries(model, model.class_count);
  });
}

TEST(the_detrs_match_the_reference) {
  for (const std::string format : {"detr", "rt-detr"}) {
    check_format(format, [&](RandomModel& model) {
      model.rules.has_logits = true;
      store_queries(model, model.class_count + (format == "detr" ? 1 : 0));
    });
  }
}

}  // namespace
}  // namespace tessera::test::boxdec_formats
