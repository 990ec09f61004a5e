// boxdec's rules, the faults that public bug reports describe, and its errors.
#include "tessera/ops/boxdec.h"

#include "decoder_cases.h"
#include "tessera/model/labels.h"

namespace tessera::test::boxdec {
namespace {

using ops::boxdec::Params;
using ops::boxdec::Plan;
using Values = std::vector<double>;
using Names = std::vector<std::string>;

/// 1920x1080 in 640x640.
constexpr ImageMapping letterbox{{3, 0, 0, 0, 3, -420}, {0, 140, 640, 360}};

DecoderOutputs decode_heads(const std::vector<StoredTensor>& tensors, Params params,
                            const std::vector<ImageMapping>& mappings = {}) {
  for (const StoredTensor& tensor : tensors) params.inputs.push_back(tensor.spec);
  const Plan plan(params);
  return run_decoder(plan, tensors, [&](auto& inputs, auto& outputs, auto workspace, Part part) {
    run(plan, inputs, mappings, outputs, workspace, part);
  });
}

void expect_boxes(const std::vector<StoredTensor>& tensors, const Params& params,
                  const Values& expected, const std::vector<ImageMapping>& mappings = {}) {
  for_each_target(params.format, [&] {
    const DecoderOutputs outputs = decode_heads(tensors, params, mappings);
    expect_close(std::span(outputs[1]).first(6 * size_t(outputs[0][0])), expected);
  });
}

/// YOLOv8's joined output of 21 cells, from rows of x1, y1, x2, y2, score and class.
StoredTensor make_joined_head(const Values& rows, Type type = Type::float32, double background = 0,
                              int64_t channel_count = 84) {
  constexpr size_t cell_count = 21;
  Values values(channel_count * cell_count, background);
  for (size_t cell = 0; cell < rows.size() / 6; ++cell) {
    const double* const row = &rows[6 * cell];
    for (const size_t axis : {0, 1}) {
      values[axis * cell_count + cell] = (row[axis] + row[axis + 2]) / 2;
      values[(axis + 2) * cell_count + cell] = row[axis + 2] - row[axis];
    }
    values[(4 + size_t(row[5])) * cell_count + cell] = row[4];
  }
  return store_tensor({{1, channel_count, cell_count}, type}, values);
}

Params make_params() { return {.inputs = {}, .format = "yolov8", .iou = 0.5}; }

Params make_params(const std::vector<Shape>& shapes, std::optional<ImageSize> size = {}) {
  Params params{.inputs = {}, .input_size = size};
  for (const Shape& shape : shapes) params.inputs.push_back({shape});
  return params;
}

TEST(nms_reads_corners_and_not_sizes) {
  const Values rows{500, 500, 520, 520, 0.9, 0, 530, 500, 550, 520, 0.8, 0};
  expect_boxes({make_joined_head(rows)}, make_params(), rows);
}

TEST(classes_stay_apart_in_float16) {
  const StoredTensor head = make_joined_head(
      {100, 100, 110, 110, 0.875, 79, 101, 100, 111, 110, 0.8, 79, 100, 100, 110, 110, 0.75, 78},
      Type::float16);
  expect_boxes({head}, make_params(),
               {100, 100, 110, 110, 0.875, 79, 100, 100, 110, 110, 0.75, 78});
}

TEST(the_softmax_of_bins_does_not_overflow) {
  Values bins(4 * 8 * 64, -128);
  Values scores(4 * 8);
  for (size_t side = 0; side < 4; ++side) bins[(2 * 8 + 3) * 64 + 16 * side + 2] = 127;
  scores[2 * 8 + 3] = 0.5;
  expect_boxes(
      {store_tensor({.shape = {1, 4, 8, 64}, .type = Type::int8, .quantization = {{1}}}, bins),
       store_tensor({{1, 4, 8, 1}}, scores)},
      make_params(), {12, 4, 44, 36, 0.5, 0});
}

TEST(the_sigmoid_is_applied_once) {
  const Values expected{10, 10, 30, 30, 0.8808, 3};
  expect_boxes({make_joined_head({10, 10, 30, 30, 2, 3}, Type::float32, -4)}, make_params(),
               expected);
  expect_boxes({make_joined_head(expected, Type::float32, 0.018)}, make_params(), expected);
}

TEST(boxes_may_be_normalized_or_in_pixels) {
  const Values expected{240, 96, 400, 288, 0.5, 0};
  const StoredTensor normalized = make_joined_head({0.375, 0.25, 0.625, 0.75, 0.5, 0});
  Params params = make_params();
  expect_error("set input-size", [&] { decode_heads({normalized}, params); });
  params.input_size = {640, 384};
  expect_boxes({normalized}, params, expected);
  expect_boxes({make_joined_head(expected)}, params, expected);
}

TEST(the_sides_of_a_grid_are_not_swapped) {
  Values scores(4 * 8);
  scores[13] = 0.5;
  Params params = make_params();
  params.input_size = {64, 32};
  expect_boxes({store_tensor({{1, 4, 4, 8}}, Values(128, 1)), store_tensor({{1, 1, 4, 8}}, scores)},
               params, {36, 4, 52, 20, 0.5, 0});
}

TEST(raw_heads_may_hold_centers_and_sizes_in_pixels) {
  Values boxes;
  for (int y = 0; y < 4; ++y) {
    for (int x = 0; x < 8; ++x) boxes.insert(boxes.end(), {8.0 * x + 4, 8.0 * y + 4, 6, 4});
  }
  Values scores(32);
  scores[0] = 0.5;
  expect_boxes({store_tensor({{1, 4, 8, 4}}, boxes), store_tensor({{1, 4, 8, 1}}, scores)},
               make_params(), {1, 2, 7, 6, 0.5, 0});
}

TEST(boxes_are_clipped_to_the_frame) {
  const StoredTensor head = make_joined_head(
      {300, 380, 460, 500.5, 0.9, 0, 0, 0, 640, 140, 0.85, 0, -10, 200, 50, 300, 0.8, 0});
  expect_boxes({head}, make_params(), {900, 720, 1380, 1080, 0.9, 0, 0, 180, 150, 480, 0.8, 0},
               {letterbox});
}

TEST(a_rotated_mapping_keeps_the_corners_in_order) {
  expect_boxes({make_joined_head({10, 20, 30, 60, 0.5, 0})}, make_params(),
               {20, 70, 60, 90, 0.5, 0}, {{{0, 1, 0, -1, 0, 100}, {0, 0, 100, 100}}});
}

TEST(masks_exclude_the_letterbox_border) {
  StoredTensor head = make_joined_head({0, 0, 640, 640, 0.5, 0}, Type::float32, 0.125, 6);
  Values prototypes(160 * 160, -1);
  std::fill_n(prototypes.begin(), 80 * 160, 1);
  const StoredTensor planes = store_tensor({{1, 160, 160, 1}}, prototypes);
  const Values instances = decode_heads({head, planes}, make_params(), {letterbox})[2];
  for (size_t pixel = 0; pixel < instances.size(); ++pixel)
    EXPECT(instances[pixel] == (pixel / 160 >= 35 && pixel / 160 < 80), pixel);
}

TEST(equal_scores_are_ordered_by_class_and_then_by_cell) {
  expect_boxes({make_joined_head({0,  0, 9,  9, 0.5, 2, 20, 0, 29, 9, 0.5,  1,
                                  21, 0, 30, 9, 0.5, 1, 40, 0, 49, 9, 0.25, 0})},
               make_params(), {20, 0, 29, 9, 0.5, 1, 0, 0, 9, 9, 0.5, 2});
}

TEST(classes_are_selected_by_number_or_label) {
  const Values rows{0, 0, 9, 9, 0.7, 0, 0, 0, 9, 9, 0.6, 1, 0, 0, 9, 9, 0.5, 2};
  const StoredTensor head = make_joined_head(rows, Type::float32, 0, 7);
  Params params = make_params();
  params.labels.names = {"person", "Traffic light", "car"};
  params.classes = {"2", " traffic LIGHT"};
  expect_boxes({head}, params, {rows.begin() + 6, rows.end()});
  params.classes = {"bus"};
  expect_error("'bus' is not a class number or one of", [&] { decode_heads({head}, params); });
  params.classes = {"3"};
  expect_error("the model has 3 classes", [&] { decode_heads({head}, params); });
}

TEST(junk_rows_give_no_box) {
  const Values valid{10, 10, 30, 30, 0.5, 1};
  Values rows = valid;
  for (size_t field = 0; field < 6; ++field) {
    for (const double junk : {NAN, INFINITY, -INFINITY}) {
      rows.append_range(valid);
      rows[rows.size() - 6 + field] = junk;
    }
  }
  rows.insert(rows.end(), {30, 30, 10, 10, 0.9, 0, 5, 5, 5, 9, 0.9, 0, -3e38, 0, 3e38, 9, 0.9, 0});
  rows.insert(rows.end(), {0, 0, 9, 9, 7, 0, 0, 0, 9, 9, 0.9, -1, 0, 0, 9, 9, 0.9, 1e20});
  expect_boxes({store_tensor({{1, std::ssize(rows) / 6, 6}}, rows)},
               {.inputs = {}, .format = "end-to-end"}, valid);
}

TEST(unused_images_of_a_batch_have_no_boxes) {
  const StoredTensor head =
      store_tensor({{2, 1, 6}}, {0, 200, 9, 209, 0.5, 0, 0, 200, 9, 209, 0.5, 0});
  const Params params{.inputs = {}, .format = "end-to-end", .max_boxes = 1};
  EXPECT(decode_heads({head}, params, {letterbox}) ==
         DecoderOutputs({{1, 0}, {0, 180, 27, 207, 0.5, 0, 0, 0, 0, 0, 0, 0}}));
  expect_error("describes 3 images, but the heads hold 2",
               [&] { decode_heads({head}, params, {3, letterbox}); });
}

TEST(boxes_in_the_border_do_not_disable_nms) {
  Values rows;
  for (int i = 0; i < 40; ++i) rows.insert(rows.end(), {10.0 * i, 0, 10.0 * i + 9, 9, 0.9, 0});
  rows.insert(rows.end(), {0, 200, 9, 209, 0.5, 0, 0, 200, 9, 209, 0.4, 0});
  expect_boxes({store_tensor({{1, 42, 6}}, rows)},
               {.inputs = {}, .format = "end-to-end", .iou = 0.5, .max_boxes = 2},
               {0, 180, 27, 207, 0.5, 0}, {letterbox});
}

TEST(the_shapes_of_stock_exports_select_their_format) {
  const auto expect_format = [](std::string_view format, int64_t side,
                                const std::vector<Shape>& shapes) {
    EXPECT(Plan(make_params(shapes, ImageSize{side, side})).get_format() == format, format);
  };
  expect_format("yolov8", 640, {{1, 84, 8400}});
  expect_format("yolov8", 320, {{1, 116, 2100}, {1, 80, 80, 32}});
  expect_format("yolov8", 640, {{1, 65, 80, 80}, {1, 65, 40, 40}, {1, 65, 20, 20}});
  expect_format("yolov5", 640, {{1, 25200, 85}});
  expect_format("yolov5", 640, {{1, 3, 80, 80, 85}, {1, 3, 40, 40, 85}, {1, 3, 20, 20, 85}});
  expect_format("nanodet", 416, {{1, 3598, 112}});
  expect_format("nanodet", 320,
                {{1600, 80}, {400, 80}, {100, 80}, {1600, 32}, {400, 32}, {100, 32}});
  expect_format("end-to-end", 640, {{1, 300, 6}});
  expect_format("ssd", 320, {{1, 4420, 2}, {1, 4420, 4}});
  expect_format("tflite", 300, {{1, 10, 4}, {1, 10}, {1, 10}, {1}});
}

TEST(keypoints_are_not_taken_for_classes) {
  Params params = make_params({{1, 56, 8400}});
  expect_error("fit both 52 classes and a pose model; set labels, or keypoints=17",
               [&] { Plan{params}; });
  params.labels.names.resize(52);
  EXPECT(Plan(params).output_count() == 2);
  params.labels.offset = INT64_MAX;
  expect_error("label-offset 9223372036854775807 is out of range", [&] { Plan{params}; });
  // One class and 21 keypoints, whose coordinates are all 320.
  const StoredTensor hand = make_joined_head({}, Type::float32, 320, 4 + 1 + 3 * 21);
  expect_error("for a pose model set keypoints", [&] { decode_heads({hand}, make_params()); });
}

TEST(shapes_that_fit_no_format_or_several_are_listed) {
  expect_error("the heads 1x3, 1x7x2 fit no format",
               [] { Plan(make_params({{1, 3}, {1, 7, 2}})); });
  expect_error("1x100x92, 1x100x4 fit several formats; set format to one of detr, rt-detr",
               [] { Plan(make_params({{1, 100, 92}, {1, 100, 4}})); });
  Params params = make_params({{1, 8400, 85}}, ImageSize{640, 640});
  expect_error("set format to one of yolov8, yolox", [&] { Plan{params}; });
  params.labels.names.resize(80);
  EXPECT(Plan(params).get_format() == "yolox");
  params.format = "tflite";
  expect_error("do not fit format=tflite; they fit only yolov8, yolov5, yolox",
               [&] { Plan{params}; });
  params.format = " YOLOX";
  params.input_size.reset();
  expect_error("set input-size", [&] { Plan{params}; });
  params.format = "yolo";
  expect_error("unknown format 'yolo'; use yolov8, ", [&] { Plan{params}; });
}

TEST(scores_that_cannot_pass_the_threshold_are_an_error) {
  Params params = make_params({{1, 84, 8400}});
  params.inputs[0].type = Type::int8;
  expect_error("no known scale", [&] { Plan{params}; });
  params.inputs[0].quantization = {{2.5}, {-128}};
  expect_error("has scale 2.5", [&] { Plan{params}; });
  params.inputs[0].quantization = {{0.0005}, {-128}};
  expect_error("its highest score is 0.1275", [&] { Plan{params}; });
}

TEST(settings_out_of_range_are_named) {
  const auto expect_rejection = [](std::string_view message, const Params& params) {
    expect_error(message, [&] { ops::boxdec::validate_settings(params); });
  };
  expect_rejection("threshold 25", {.inputs = {}, .threshold = 25});
  expect_rejection("threshold nan", {.inputs = {}, .threshold = NAN});
  expect_rejection("iou 45", {.inputs = {}, .iou = 45});
  expect_rejection("max-boxes 65536", {.inputs = {}, .max_boxes = 65536});
  expect_rejection("keypoints -1", {.inputs = {}, .keypoints = -1});
  expect_rejection("anchors 10,13,16", {.inputs = {}, .anchors = {10, 13, 16}});
  expect_rejection("input-size 0x640", {.inputs = {}, .input_size = ImageSize{0, 640}});
}

TEST(labels_files_read_as_people_save_them) {
  const Names expected{"person", "traffic light", "caf\u00e9"};
  for (const char* contents :
       {"person\ntraffic light\ncaf\u00e9",
        "\uFEFFperson\r\ntraffic light \r\ncaf\u00e9\r\n\r\n \r\n",
        "person\rtraffic light\rcaf\u00e9\r", "[\n \"person\", \"traffic light\", \"caf\u00e9\"]",
        "{0: 'person',\r\n 1: 'traffic light',\r\n 2: 'caf\u00e9'}",
        "\uFEFF{\"id2label\":{\"2\":\"caf\\u00e9\",\"0\":\"person\",\"1\":\"traffic light\"}}",
        "{\"label_names\": [\"person\", \"traffic light\", \"caf\u00e9\"]}\r\n"}) {
    EXPECT(model::parse_labels(contents) == expected, contents);
  }
  EXPECT(model::parse_labels("a\n\nb, c\n") == Names({"a", "", "b, c"}));
  EXPECT(model::parse_labels("\uFEFF\r\n[unused]\r\n") == Names({"[unused]"}));
  expect_error("UTF-8", [] { model::parse_labels({"\xFF\xFEp\0e\0", 6}); });
  expect_error("UTF-8", [] { model::parse_labels("caf\xE9\n"); });
  expect_error("no labels", [] { model::parse_labels("\uFEFF\r\n"); });
  expect_error("neither id2label", [] { model::parse_labels(R"({"size": 3})"); });
  expect_error("not JSON", [] { model::parse_labels(R"({"id2label": {"0": "a",)"); });
  expect_error("not JSON", [] { model::parse_labels("// comment\n{\"id2label\": [\"a\"]}"); });
  expect_error("is not text", [] { model::parse_labels(R"({"id2label": {"0": 3}})"); });
  expect_error("class 9999999", [] { model::parse_labels(R"({"id2label": {"9999999": "a"}})"); });
  expect_error("labels '/missing.txt'", [] { model::load_labels("/missing.txt"); });
}

TEST(ultralytics_metadata_is_read_as_python_literals) {
  EXPECT(model::read_metadata_labels(
             {{"names", R"({0: 'a 1', 2: "it's", 1: 'say "b"', 3: 'caf\xe9\'s\\'})"}}) ==
         Names({"a 1", "say \"b\"", "it's", "caf\u00e9's\\"}));
  expect_error("set labels instead", [] { model::read_metadata_labels({{"names", "{0: "}}); });
  Params params{};
  model::apply_metadata({{"task", "pose"}, {"imgsz", "[384, 640]"}, {"kpt_shape", "[17, 2]"}},
                        params);
  EXPECT(params.format == "yolov8" && params.keypoints == 17 && params.keypoint_size == 2);
  EXPECT(params.input_size == ImageSize(640, 384));
  params = {};
  model::apply_metadata({{"task", "detect"}, {"end2end", "True"}}, params);
  EXPECT(params.format == "end-to-end");
  expect_error("'obb'", [&] { model::apply_metadata({{"task", "obb"}}, params); });
}

}  // namespace
}  // namespace tessera::test::boxdec
