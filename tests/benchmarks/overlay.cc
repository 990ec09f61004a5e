// Times resultoverlay beside cairooverlay with its conversions, and prints a Markdown table.
#include <cairo.h>
#include <gst/check/gstharness.h>
#include <gst/video/video.h>

#include <cstdio>
#include <random>

#include "core/type_name.h"
#include "meta/results.h"
#include "tessera/tensor/palette.h"
#include "timing.h"

const char tessera::gst::plugin_type_prefix[] = "TesseraBenchmark";

namespace tessera::bench {
namespace {

using gst::own;

constexpr ImageSize frame_size{1920, 1080};
constexpr size_t frame_bytes = frame_size.width * frame_size.height * 3 / 2;
constexpr char caps[] = "video/x-raw,format=NV12,width=1920,height=1080,framerate=30/1";

/// 20 tracked people, at new positions and with new scores on each call.
gst::FrameResults make_results(std::mt19937& random) {
  gst::FrameResults results;
  for (int id = 1; id <= 20; ++id) {
    const double x = random() % 1700;
    const double y = 40 + random() % 700;
    results.objects.push_back({.id = id,
                               .class_id = 0,
                               .label = "person",
                               .score = 0.25 + static_cast<double>(random() % 75) / 100,
                               .box = {x, y, x + 200, y + 300},
                               .track_id = id});
  }
  return results;
}

/// The same boxes and labels, at the same sizes.
void draw_with_cairo(GstElement*, cairo_t* cairo, guint64, guint64,
                     const gst::FrameResults* results) {
  cairo_select_font_face(cairo, "Sans", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_BOLD);
  cairo_set_font_size(cairo, 25);
  cairo_set_line_width(cairo, 6);
  for (const gst::ObjectResult& object : results->objects) {
    const auto [x1, y1, x2, y2] = object.box;
    const auto [red, green, blue] = get_palette_color(object.track_id);
    cairo_set_source_rgb(cairo, red / 255.0, green / 255.0, blue / 255.0);
    cairo_rectangle(cairo, x1, y1, x2 - x1, y2 - y1);
    cairo_stroke(cairo);
    cairo_rectangle(cairo, x1, y1 - 34, 240, 34);
    cairo_fill(cairo);
    cairo_set_source_rgb(cairo, 0, 0, 0);
    cairo_move_to(cairo, x1 + 8, y1 - 9);
    const std::string label = text::concat('#', object.track_id, ' ', object.label, ' ',
                                           std::lround(object.score * 100), '%');
    cairo_show_text(cairo, label.c_str());
  }
}

int run() {
  for (const char* name : {"resultoverlay", "cairooverlay", "videoconvert"}) {
    if (own(gst_element_factory_find(name))) continue;
    std::fprintf(stderr, "GStreamer has no element %s; check GST_PLUGIN_PATH\n", name);
    return 1;
  }
  gst::register_result_meta();
  gst::FrameResults results;
  const std::array harnesses{gst_harness_new("resultoverlay"),
                             gst_harness_new_parse("videoconvert ! cairooverlay ! videoconvert")};
  g_signal_connect(own(gst_harness_find_element(harnesses[1], "cairooverlay")).get(), "draw",
                   G_CALLBACK(draw_with_cairo), &results);

  std::mt19937 random(1);
  std::vector<uint8_t> pixels(frame_bytes);
  gst::Owned<GstBuffer> frame;
  const auto prepare_frame = [&] {
    std::ranges::fill(pixels, random());
    frame = own(
        gst_buffer_new_wrapped_full({}, pixels.data(), frame_bytes, 0, frame_bytes, {}, nullptr));
    GST_BUFFER_PTS(frame.get()) = 0;
    gst::add_results(frame.get(), frame_size, results = make_results(random));
  };
  std::vector<std::function<void()>> works;
  for (GstHarness* harness : harnesses) {
    gst_harness_set_caps_str(harness, caps, caps);
    works.emplace_back([&, harness] { own(gst_harness_push_and_pull(harness, frame.release())); });
  }
  const std::vector<double> times = measure_min_cold_times(works, 3, prepare_frame);
  std::printf(
      "Least times in microseconds, on one thread:\n\n"
      "| work | resultoverlay | videoconvert ! cairooverlay ! videoconvert | peer / ours | met |\n"
      "| --- | --- | --- | --- | --- |\n"
      "| 20 labelled boxes on NV12 1920x1080 | %.0f | %.0f | %.1f | %s |\n",
      times[0], times[1], times[1] / times[0], 3 * times[0] < times[1] ? "yes" : "NO");
  std::ranges::for_each(harnesses, gst_harness_teardown);
  return 0;
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) try {
  gst_init(&argc, &argv);
  return tessera::bench::run();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
