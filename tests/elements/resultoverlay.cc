// resultoverlay. Fonts differ between machines, so no test expects the pixels of a glyph.
#include <random>

#include "elements/harness.h"
#include "memory/map.h"
#include "meta/results.h"
#include "tessera/tensor/palette.h"

namespace tessera::test::resultoverlay {
namespace {

using Color = std::array<uint8_t, 3>;
using gst::FrameResults;
using gst::ObjectResult;

constexpr int width = 320;
constexpr int height = 240;
constexpr Color gray{100, 100, 100};
const std::string rgb_caps = video_caps("RGB", width, height);
constexpr char composition_caps[] =
    "video/x-raw(memory:SystemMemory,meta:GstVideoOverlayComposition)";

std::string get_launch() {
  if (!has_element("resultoverlay")) skip_test("this build has no resultoverlay");
  return "resultoverlay";
}

Buffer with_results(Buffer frame, const FrameResults& results, ImageSize size = {width, height}) {
  gst::register_result_meta();
  gst::add_results(frame.get(), size, results);
  return frame;
}

Buffer make_frame(const FrameResults& results) {
  return with_results(flat_frame(rgb_caps, {100, 100, 100}), results);
}

Bytes draw(const FrameResults& results) {
  return read_as(Harness(get_launch(), rgb_caps).convert(make_frame(results)));
}

Color get_pixel(const Bytes& image, size_t x, size_t y) {
  const uint8_t* pixel = &image[(y * width + x) * 3];
  return {pixel[0], pixel[1], pixel[2]};
}

void expect_pixel(const Bytes& image, int x, int y, Color expected, int tolerance = 0) {
  const Color actual = get_pixel(image, x, y);
  expect_values<int>({std::from_range, actual}, {std::from_range, expected}, tolerance,
                     text::concat("pixel ", x, ',', y));
}

/// A mask's colour over the grey frame.
Color tint(Color color) {
  for (uint8_t& level : color) level = std::lround(0.45 * level + 0.55 * 100);
  return color;
}

/// Of the pixels in row `y` that are not grey.
int count_drawn_pixels(const Bytes& image, int y) {
  int count = 0;
  for (int x = 0; x < width; ++x) count += static_cast<int>(get_pixel(image, x, y) != gray);
  return count;
}

template <typename T>
gst::Mask make_mask(int mask_width, const std::vector<T>& values, std::array<double, 6> matrix) {
  return {mask_width,
          static_cast<int>(values.size()) / mask_width,
          sizeof(T),
          matrix,
          {g_bytes_new(values.data(), values.size() * sizeof(T)), g_bytes_unref}};
}

ObjectResult make_object(std::string label = "cat") {
  return {
      .id = 1, .class_id = 3, .label = std::move(label), .score = 0.9, .box = {20, 60, 200, 200}};
}

/// One of each kind of layer.
FrameResults make_scene() {
  ObjectResult object = make_object();
  object.keypoints = {{150, 100, 1}};
  object.mask = make_mask(1, Bytes{1}, {60, 0, 40, 0, 60, 100});
  return {.objects = {object},
          .classes = {{1, "dog", 0.5}},
          .class_map = make_mask(1, Bytes{5}, {80, 0, 220, 0, 80, 100})};
}

GstVideoOverlayComposition* get_composition(const Buffer& frame) {
  const auto* meta = gst_buffer_get_video_overlay_composition_meta(frame.get());
  return meta != nullptr ? meta->overlay : nullptr;
}

/// As a sink would draw it.
Bytes blend_composition(const Buffer& frame) {
  const Buffer copy = make_buffer(read_as(frame));
  GstVideoInfo info;
  gst_video_info_set_format(&info, GST_VIDEO_FORMAT_RGB, width, height);
  GstVideoFrame mapped;
  EXPECT(get_composition(frame) && gst_video_frame_map(&mapped, &info, copy.get(), GST_MAP_WRITE));
  gst_video_overlay_composition_blend(get_composition(frame), &mapped);
  gst_video_frame_unmap(&mapped);
  return read_as(copy);
}

const void* get_address(const Buffer& buffer) {
  return gst::Map(gst_buffer_peek_memory(buffer.get(), 0), GST_MAP_READ).bytes().data();
}

TEST(a_box_has_the_color_of_its_track_or_else_its_class) {
  ObjectResult object = make_object();
  for (const int track_id : {0, 7}) {
    object.track_id = track_id;
    const Bytes image = draw({.objects = {object}});
    for (const auto& [x, y] : {std::pair{20, 100}, {200, 100}, {180, 60}, {100, 200}, {200, 200}})
      expect_pixel(image, x, y, get_palette_color(track_id != 0 ? track_id : 3));
    for (const int x : {17, 22, 100}) expect_pixel(image, x, 100, gray);
  }
}

TEST(a_box_contrasts_with_any_background) {
  ObjectResult object = make_object();
  const auto get_luma = [](Color color) {
    return 0.3 * color[0] + 0.59 * color[1] + 0.11 * color[2];
  };
  Harness harness(get_launch(), rgb_caps);
  for (object.class_id = 0; object.class_id < 20; ++object.class_id) {
    const Bytes image = read_as(harness.convert(make_frame({.objects = {object}})));
    for (const int outline_x : {18, 21})
      EXPECT(std::abs(get_luma(get_pixel(image, outline_x, 100)) -
                      get_luma(get_pixel(image, 20, 100))) > 100);
  }
}

TEST(a_label_shows_each_field) {
  ObjectResult object = make_object();
  const auto draw_object = [&] { return draw({.objects = {object}}); };
  std::vector<Bytes> images{draw_object()};
  object.score = 0.11;
  images.push_back(draw_object());
  object.label = "dog";
  images.push_back(draw_object());
  object.classes = {{0, "adult", 0.8}};
  images.push_back(draw_object());
  // The same colour as the class.
  object.track_id = 3;
  images.push_back(draw_object());
  for (size_t index = 1; index < images.size(); ++index) EXPECT(images[index] != images[index - 1]);
  object.classes.insert(object.classes.begin(), {1, "less likely", 0.2});
  EXPECT(draw_object() == images.back());
}

TEST(a_label_is_plain_text_and_is_shortened) {
  const auto measure = [](const std::string& label) {
    return count_drawn_pixels(draw({.objects = {make_object(label)}}), 50);
  };
  EXPECT(measure("<b>x</b>") > measure("x") + 20 && measure("a&b<") > measure("a"));
  EXPECT(draw({.objects = {make_object("a\nb")}}) == draw({.objects = {make_object("a b")}}));
  for (const char* label : {"café", "猫", "قطة", "🐈", "\xff\xfe"})
    EXPECT(measure(label) > measure(" "), label);
  EXPECT(measure(std::string(100'000, 'W')) == measure(std::string(50, 'W')));
  EXPECT(measure(std::string(50, 'W')) < 270);
}

TEST(a_label_stays_in_the_frame) {
  ObjectResult object = make_object();
  const int expected = count_drawn_pixels(draw({.objects = {object}}), 50);
  object.box = {310, -50, 400, 100};
  EXPECT(count_drawn_pixels(draw({.objects = {object}}), 10) == expected);
}

TEST(the_frames_best_five_classes_are_listed) {
  FrameResults results;
  for (int index = 0; index < 7; ++index) results.classes.push_back({index, "name", index / 10.0});
  const Bytes image = draw(results);
  for (int row = 0; row < 5; ++row)
    expect_pixel(image, 0, height - 18 * (5 - row), get_palette_color(6 - row));
  expect_pixel(image, 0, height - 18 * 5 - 1, gray);
}

TEST(seventeen_visible_keypoints_are_joined) {
  ObjectResult object = make_object();
  object.keypoints.resize(17, {100, 180, 0.1});
  object.keypoints[5] = {50, 100, 1};
  object.keypoints[6] = {150, 100, 1};
  Bytes image = draw({.objects = {object}});
  expect_pixel(image, 50, 100, {255, 255, 255});
  expect_pixel(image, 100, 100, get_palette_color(3));
  EXPECT(count_drawn_pixels(image, 180) == 8 && count_drawn_pixels(image, 140) == 8);
  object.keypoints.pop_back();
  image = draw({.objects = {object}});
  expect_pixel(image, 150, 100, {255, 255, 255});
  expect_pixel(image, 100, 100, gray);
}

TEST(masks_follow_their_matrix) {
  // Only the top right quarter is set. Each matrix puts the mask at 40,80, with a side of 100.
  const Bytes quarter{0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0};
  struct Case {
    std::array<double, 6> matrix;
    std::pair<int, int> center;
  };
  for (const auto& [matrix, center] : {Case{{25, 0, 40, 0, 25, 80}, {115, 105}},
                                       {{-25, 0, 140, 0, 25, 80}, {65, 105}},
                                       {{0, -25, 140, 25, 0, 80}, {115, 155}},
                                       {{0, 25, 40, 25, 0, 80}, {65, 155}}}) {
    ObjectResult object = make_object();
    object.mask = make_mask(4, quarter, matrix);
    std::vector<uint16_t> classes(std::from_range, quarter);
    for (uint16_t& value : classes) value *= 300;
    for (const auto& [image, color] :
         {std::pair{draw({.objects = {object}}), get_palette_color(3)},
          {draw({.class_map = make_mask(4, classes, matrix)}), get_palette_color(300)}}) {
      for (const auto& point : {std::pair{65, 105}, {115, 105}, {65, 155}, {115, 155}, {160, 105}})
        expect_pixel(image, point.first, point.second, point == center ? tint(color) : gray, 2);
    }
  }
}

TEST(every_format_gets_the_same_image) {
  const auto factory = own(gst_element_factory_find(get_launch().c_str()));
  const auto* pad = static_cast<GstStaticPadTemplate*>(
      gst_element_factory_get_static_pad_templates(factory.get())->data);
  const auto caps = own(gst_caps_from_string(pad->static_caps.string));
  const GValue* formats = gst_structure_get_value(gst_caps_get_structure(caps.get(), 0), "format");
  EXPECT(gst_value_list_get_size(formats) > 30);
  const auto expect_same_image = [](const std::string& fields, int tolerance) {
    // The conversions carry the metas of some releases only, so the results are added between them.
    const std::string format_caps = text::concat("video/x-raw,", fields);
    Harness encoder("videoconvert dither=none", rgb_caps, format_caps);
    Buffer frame =
        with_results(make_buffer(read_as(encoder.convert(make_frame({})))), make_scene());
    const std::string full_caps = own(gst_caps_to_string(encoder.output_caps().get())).get();
    const Bytes image =
        read_as(Harness("resultoverlay ! videoconvert", full_caps, "video/x-raw,format=RGB")
                    .convert(std::move(frame)));
    for (auto [x, y, color] : {std::tuple{70, 130, tint(get_palette_color(3))},
                               {260, 140, tint(get_palette_color(5))},
                               {300, 220, gray}}) {
      if (fields.contains("GRAY"))
        color.fill(std::lround(0.299 * color[0] + 0.587 * color[1] + 0.114 * color[2]));
      const Color actual = get_pixel(image, x, y);
      expect_values<int>({std::from_range, actual}, {std::from_range, color}, tolerance, fields);
    }
  };
  // GStreamer's blend, which the rarer formats use, has one matrix, and misreads Y410's alpha.
  for (guint index = 0; index < gst_value_list_get_size(formats); ++index) {
    const std::string_view name = g_value_get_string(gst_value_list_get_value(formats, index));
    expect_same_image(text::concat("format=", name), name == "Y410" ? 30 : 14);
  }
}

TEST(colors_follow_the_colorimetry) {
  const auto [red, green, blue] = get_palette_color(3);
  for (const auto& [colorimetry, kr, kb, is_full] : {std::tuple{"bt601", 0.299, 0.114, false},
                                                     {"bt709", 0.2126, 0.0722, false},
                                                     {"bt2020", 0.2627, 0.0593, false},
                                                     {"1:4:0:0", 0.299, 0.114, true}}) {
    const std::string caps =
        video_caps("NV12", width, height, text::concat(",colorimetry=", colorimetry));
    const Bytes image = read_as(
        Harness(get_launch(), caps)
            .convert(with_results(flat_frame(caps, {0, 0, 0}), {.classes = {{3, "name", 1}}})));
    const double luma = kr * red + (1 - kr - kb) * green + kb * blue;
    const double chroma_gain = is_full ? 0.5 : 112.0 / 255;
    const std::array actual{image[width * height - width], image[image.size() - width],
                            image[image.size() - width + 1]};
    expect_values<double>(
        {std::from_range, actual},
        {is_full ? luma : 16 + luma * 219 / 255, 128 + chroma_gain * (blue - luma) / (1 - kb),
         128 + chroma_gain * (red - luma) / (1 - kr)},
        1.5, colorimetry);
  }
}

TEST(draws_in_place_but_never_in_a_shared_frame) {
  Harness harness(get_launch(), rgb_caps);
  Buffer frame = make_frame(make_scene());
  const void* address = get_address(frame);
  const Buffer drawn = harness.convert(std::move(frame));
  EXPECT(get_address(drawn) == address && get_composition(drawn) == nullptr);
  EXPECT(gst::read_results(drawn.get(), {width, height}).objects.size() == 1);

  const Buffer shared = make_frame(make_scene());
  EXPECT(read_as(harness.convert(gst::ref(shared.get()))) == read_as(drawn));
  const Buffer empty = make_frame({});
  EXPECT(read_as(shared) == read_as(empty));
  EXPECT(harness.convert(gst::ref(empty.get())) == empty);
}

TEST(attaches_a_meta_only_where_downstream_draws_it) {
  const Bytes expected = draw(make_scene());
  const std::string both = text::concat(composition_caps, ";video/x-raw");
  for (const auto& [output_caps, proposes_meta, attaches] :
       {std::tuple<std::string, bool, bool>{both, true, true},
        {both, false, false},
        {composition_caps, false, true},
        {"video/x-raw", true, false}}) {
    Harness harness(get_launch(), {}, output_caps);
    if (proposes_meta) {
      gst_harness_add_propose_allocation_meta(harness.raw(),
                                              GST_VIDEO_OVERLAY_COMPOSITION_META_API_TYPE, nullptr);
    }
    harness.set_input_caps(rgb_caps);
    const Buffer input = make_frame(make_scene());
    const Buffer output = harness.convert(gst::ref(input.get()));
    const std::string caps = own(gst_caps_to_string(harness.output_caps().get())).get();
    EXPECT(caps.contains("OverlayComposition") == attaches, caps);
    EXPECT((get_address(output) == get_address(input)) == attaches);
    expect_values(attaches ? blend_composition(output) : read_as(output), expected, 2);

    gst_harness_set_sink_caps_str(harness.raw(), "video/x-raw");
    EXPECT(read_as(harness.convert(gst::ref(input.get()))) == expected);
  }
}

TEST(keeps_an_earlier_composition_and_flattens_many_rectangles) {
  Harness twice(get_launch() + " ! resultoverlay", rgb_caps, composition_caps);
  FrameResults results{.objects = {make_object()}};
  const Buffer output = twice.convert(make_frame(results));
  EXPECT(gst_buffer_get_n_meta(output.get(), GST_VIDEO_OVERLAY_COMPOSITION_META_API_TYPE) == 1);
  EXPECT(blend_composition(output) == draw(results));

  for (int index = 2; index < 100; ++index)
    results.objects.push_back({.id = index, .label = "x", .box = {2.0 * index, 30, 300, 220}});
  const Buffer flattened =
      Harness(get_launch(), rgb_caps, composition_caps).convert(make_frame(results));
  EXPECT(gst_video_overlay_composition_n_rectangles(get_composition(flattened)) == 1);
  EXPECT(blend_composition(flattened) == draw(results));
}

TEST(follows_the_strides_and_the_crop_of_a_frame) {
  constexpr size_t stride = 400 * 3 + 5;
  Buffer frame = with_video_meta(make_buffer(Bytes(stride * 300, 100)), GST_VIDEO_FORMAT_RGB, 400,
                                 300, {{0, stride}});
  frame = with_results(with_crop(std::move(frame), 31, 17, width, height), make_scene());
  const Bytes stored = read_as(Harness(get_launch(), rgb_caps).convert(std::move(frame)));
  Bytes cropped;
  for (size_t y = 17; y < 17 + height; ++y)
    cropped.append_range(std::span(stored).subspan(y * stride + size_t{31} * 3, size_t{width} * 3));
  EXPECT(cropped == draw(make_scene()));
}

TEST(an_invalid_frame_passes_with_one_warning) {
  for (const bool has_meta : {false, true}) {
    Harness harness(get_launch(), rgb_caps);
    for (int index = 0; index < 2; ++index) {
      Buffer frame = with_results(make_buffer(ramp(2000)), make_scene());
      if (has_meta)
        frame = with_video_meta(std::move(frame), GST_VIDEO_FORMAT_RGB, width, height, {{0, 960}});
      EXPECT(read_as(harness.convert(std::move(frame))) == ramp(2000));
    }
    const auto warnings = harness.take_warnings();
    EXPECT(warnings.size() == 1 && warnings[0].contains(has_meta ? "outside" : "2000 bytes"));
  }
}

TEST(extreme_results_stay_inside_frames_of_any_size) {
  std::mt19937 random(1);
  const auto pick = [&] {
    constexpr std::array<double, 8> extremes{NAN, INFINITY, -INFINITY, 1e300, -1e9, 4e4, 1e-300, 0};
    return random() % 8 == 0 ? extremes[random() % 8]
                             : static_cast<double>(random() % 900) / 10 - 10;
  };
  const auto pick_mask = [&] {
    return make_mask(3, noise(6), {pick(), pick(), pick(), pick(), pick(), pick()});
  };
  for (const char* format : {"NV12", "I420", "YUY2", "RGB", "BGRA", "RGB16", "Y41B", "P010_10LE"}) {
    Harness harness(get_launch());
    for (const ImageSize size : {ImageSize{1, 1}, {3, 41}, {67, 51}}) {
      const std::string caps = video_caps(format, size.width, size.height);
      harness.set_input_caps(caps);
      FrameResults results{.classes = {{-5, "", pick()}}, .class_map = pick_mask()};
      for (int id = 1; id <= 30; ++id) {
        ObjectResult& object =
            results.objects.emplace_back(ObjectResult{.id = id,
                                                      .class_id = INT_MAX,
                                                      .score = pick(),
                                                      .box = {pick(), pick(), pick(), pick()},
                                                      .track_id = id % 2 * INT_MIN,
                                                      .mask = pick_mask()});
        for (int index = 0; index < 17; ++index)
          object.keypoints.push_back({pick(), pick(), pick()});
      }
      results.objects.push_back({.id = 31, .box = {-1e9, -1e9, 1e9, 1e9}});
      constexpr size_t guard_bytes = 512;
      const size_t bytes = frame_bytes(caps);
      Buffer frame = make_buffer(Bytes(bytes + 2 * guard_bytes, 77));
      gst_buffer_resize(frame.get(), guard_bytes, bytes);
      frame = harness.convert(with_results(std::move(frame), results, size));
      gst_buffer_resize(frame.get(), -gssize{guard_bytes}, bytes + 2 * guard_bytes);
      const Bytes output = read_as(frame);
      EXPECT(Bytes(output.begin(), output.begin() + guard_bytes) == Bytes(guard_bytes, 77), caps);
      EXPECT(Bytes(output.end() - guard_bytes, output.end()) == Bytes(guard_bytes, 77), caps);
      EXPECT(output != Bytes(output.size(), 77), caps);
    }
  }
}

TEST(of_thousands_of_objects_the_best_are_drawn) {
  ObjectResult object{.class_id = 1,
                      .score = 0.1,
                      .box = {0, 0, width, height},
                      .mask = make_mask(1, Bytes{1}, {width, 0, 0, 0, height, 0})};
  FrameResults results;
  for (object.id = 2; object.id < 5000; ++object.id) results.objects.push_back(object);
  results.objects.push_back(make_object());
  expect_pixel(draw(results), 200, 100, get_palette_color(3));
}

}  // namespace
}  // namespace tessera::test::resultoverlay
