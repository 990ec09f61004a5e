// topk and argmax, against plain loops.
#include <numeric>

#include "decoder_cases.h"
#include "tessera/ops/argmax.h"
#include "tessera/ops/topk.h"

namespace tessera::test::classifiers {
namespace {

DecoderOutputs run_topk(const StoredTensor& tensor, ops::topk::Params params = {}) {
  params.input = tensor.spec;
  const ops::topk::Plan plan(params);
  return run_decoder(plan, {&tensor, 1}, [&](auto& inputs, auto& outputs, auto memory, Part part) {
    run(plan, inputs[0], outputs, memory, part);
  });
}

std::vector<double> run_argmax(const StoredTensor& tensor, ops::argmax::Params params = {}) {
  params.input = tensor.spec;
  const ops::argmax::Plan plan(params);
  return run_decoder(plan, {&tensor, 1}, [&](auto& inputs, auto& outputs, auto memory, Part part) {
    run(plan, inputs[0], outputs[0], memory, part);
  })[0];
}

/// Replaces the NHWC `values` with those that a tensor of a random type and layout holds.
StoredTensor store_scores(Random& random, const Shape& shape, std::vector<double>& values) {
  TensorSpec spec{shape, pick_decodable_type(random)};
  do {
    spec.layout = random.layout("NHWC", spec.type);
  } while (spec.layout.axes().empty());
  const std::vector<int64_t> axes = find_axes("NHWC", spec.layout);
  spec.shape = {shape[axes[0]], shape[axes[1]], shape[axes[2]], shape[axes[3]]};
  const bool has_ties = random.one_in(2);
  for (double& value : values) {
    value = has_ties ? random.between(-4, 4) : random.real(-6, 6);
    if (spec.type == Type::float32 && random.one_in(30))
      value = random.pick({NAN, INFINITY, -INFINITY});
  }
  std::vector<size_t> indices(values.size());
  std::ranges::iota(indices, 0);
  std::vector<double> ordered = reference::transposed(values, shape, axes);
  StoredTensor tensor = store_randomly(random, spec, ordered);
  for (size_t i = 0; const size_t index : reference::transposed(indices, shape, axes))
    values[index] = ordered[i++];
  return tensor;
}

TEST(topk_matches_a_stable_sort) {
  for (int seed = 0; seed < get_case_count(150); ++seed) {
    Random random(seed);
    const int64_t class_count = random.pick<int64_t>({2, random.between(2, 200), 1001, 5000});
    const Shape shape{random.between(1, 3), 1, 1, class_count};
    std::vector<double> values(shape.elements());
    const StoredTensor tensor = store_scores(random, shape, values);
    const ops::topk::Params params{
        .input = {},
        .k = random.pick({1, 5, 5, 40, 300}),
        .scores = random.pick({ScoreKind::logits, ScoreKind::sigmoid, ScoreKind::probabilities}),
        .max_parts = 2};
    DecoderOutputs expected(2);
    for (const auto row : values | std::views::chunk(class_count)) {
      std::vector<int> classes;
      double sum = 0;
      for (int i = 0; i < class_count; ++i) {
        if (!std::isfinite(row[i])) continue;
        classes.push_back(i);
        sum += std::exp(row[i]);
      }
      std::ranges::stable_sort(classes, std::greater(), [&](int i) { return float(row[i]); });
      classes.resize(std::min(params.k, class_count), -1);
      for (const int i : classes) {
        expected[0].push_back(i);
        expected[1].push_back(i < 0                                 ? 0
                              : params.scores == ScoreKind::logits  ? std::exp(row[i]) / sum
                              : params.scores == ScoreKind::sigmoid ? 1 / (1 + std::exp(-row[i]))
                                                                    : row[i]);
      }
    }
    for_each_target(text::concat("seed ", seed, ", ", tensor.spec), [&] {
      const DecoderOutputs outputs = run_topk(tensor, params);
      expect_close(outputs[0], expected[0], 0);
      expect_close(outputs[1], expected[1], 2e-6);
    });
  }
}

TEST(topk_tells_logits_from_probabilities) {
  expect_close(run_topk(store_tensor({{1, 3}}, {0.25, 0.5, 0.125}))[1], {0.5, 0.25, 0.125});
  expect_close(run_topk(store_tensor({{2}}, {1000, 1000 + std::log(3)}))[1], {0.75, 0.25});
  expect_close(run_topk(store_tensor({{1, 1}}, {2}))[1], {0.8808});
  EXPECT(run_topk(store_tensor({{1, 3}}, {NAN, 0.5, INFINITY})) ==
         DecoderOutputs({{1, -1, -1}, {0.5, 0, 0}}));
}

TEST(topk_rejects_bad_settings) {
  expect_error("k is 0", [] { ops::topk::Plan({.input = {{1, 9}}, .k = 0}); });
  expect_error("one score for each class", [] { ops::topk::Plan({{{1, 84, 8400}}}); });
  expect_error("no known scale", [] { ops::topk::Plan({{{1, 9}, Type::uint8}}); });
}

TEST(a_background_class_does_not_shift_the_labels) {
  ops::topk::Params params{.input = {{1, 1001}}, .labels = {std::vector<std::string>(1000, "a")}};
  params.labels.names[284] = "cat";
  expect_error("1001 classes, but there are 1000 labels", [&] { ops::topk::Plan{params}; });
  expect_error("label-offset=1", [&] { ops::topk::Plan{params}; });
  params.labels.offset = 1;
  const ops::Labels labels = ops::topk::Plan(params).params().labels;
  EXPECT(labels.get_name(285) == "cat" && labels.get_name(0) == "0");
}

TEST(argmax_matches_a_plain_loop) {
  for (int seed = 0; seed < get_case_count(200); ++seed) {
    Random random(seed);
    const auto class_count = random.pick<int64_t>(
        {1, 2, 3, 19, random.between(4, 48), random.between(4, 48), 150, 256, 257});
    const Shape image = random.shape(2, (random.one_in(8) ? 40000 : 6000) / class_count);
    const Shape shape{random.between(1, 2), image[0], image[1], class_count};
    std::vector<double> values(shape.elements());
    const StoredTensor tensor = store_scores(random, shape, values);
    const double threshold = random.pick({0.5, 0.0, -2.0, -9.0, 9.0});
    std::vector<double> expected;
    for (const auto pixel : values | std::views::chunk(class_count)) {
      int best = 0;
      float maximum = class_count == 1 ? threshold : -INFINITY;
      for (int i = 0; i < class_count; ++i) {
        if (!(float(pixel[i]) > maximum)) continue;
        maximum = pixel[i];
        best = class_count == 1 ? 1 : i;
      }
      expected.push_back(best);
    }
    for_each_target(text::concat("seed ", seed, ", ", tensor.spec), [&] {
      expect_close(run_argmax(tensor, {.input = {}, .threshold = threshold, .max_parts = 3}),
                   expected, 0);
    });
  }
}

TEST(argmax_finds_the_class_axis_or_names_input_layout) {
  const auto get_output = [](ops::argmax::Params params) {
    return ops::argmax::Plan(std::move(params)).output().to_string();
  };
  EXPECT(get_output({{{1, 21, 513, 513}, Type::uint8}}) == "uint8 1x513x513 NHW");
  EXPECT(get_output({{{2, 64, 128, 19}}}) == "uint8 2x64x128 NHW");
  EXPECT(get_output({{{1, 300, 8, 8}}}) == "uint16 1x8x8 NHW");
  EXPECT(get_output({{{1, 48, 64}}}) == "uint8 1x48x64 NHW");
  EXPECT(get_output({.input = {{1, 20, 16, 24}}, .input_size = ImageSize{96, 64}}) ==
         "uint8 1x16x24 NHW");
  EXPECT(get_output({.input = {{1, 20, 16, 24}}, .labels = {std::vector<std::string>(24)}}) ==
         "uint8 1x20x16 NHW");
  expect_error("set input-layout", [&] { get_output({{{1, 20, 16, 24}}}); });
  expect_error("an image of scores", [&] { get_output({{{1000}}}); });
  expect_error("no known scale", [&] { get_output({{{1, 1, 8, 8}, Type::uint8}}); });
  expect_error("limit of 65536", [&] { get_output({{{1, 65537, 2, 2}}}); });
}

}  // namespace
}  // namespace tessera::test::classifiers
