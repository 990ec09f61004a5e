// Caps as text, into specs and back.
#include "caps/tensor_caps.h"
#include "caps/video_caps.h"
#include "core/type_name.h"
#include "fuzz.h"

const char tessera::gst::plugin_type_prefix[] = "TesseraFuzz";

using namespace tessera;
using namespace fuzz;

FUZZ(input) {
  static const bool started = [] {
    // No plugin is needed, and GStreamer's own complaints about the text are not under test.
    g_setenv("GST_REGISTRY_DISABLE", "yes", TRUE);
    g_log_set_default_handler([](const char*, GLogLevelFlags, const char*, void*) {}, nullptr);
    return gst_init_check(nullptr, nullptr, nullptr);
  }();
  require(started, "GStreamer starts");

  // Fields are set one by one, as lines of name=value, so that only our own parsers are fuzzed.
  const std::vector<std::string_view> lines = text::split(input, "\n");
  if (lines.empty() || !g_utf8_validate_len(input.data(), input.size(), nullptr)) return;
  const bool is_video = lines[0] == gst::video_media;
  const char* media = is_video                       ? gst::video_media
                      : lines[0] == gst::tiled_media ? gst::tiled_media
                                                     : gst::dense_media;
  const auto caps = gst::own(gst_structure_new_empty(media));
  for (const std::string_view line : lines) {
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string name(line.substr(0, equals));
    const std::string value(line.substr(equals + 1));
    // Every new name would be kept for ever, as a GQuark.
    constexpr std::string_view names =
        " format num_tensors dimensions types layout scale zero-point channel-axis channel-order "
        "mean std names strides width height colorimetry chroma-site drm-format interlace-mode "
        "field-order source-depth zero_point ";
    if (name.find(' ') != std::string::npos ||
        names.find(' ' + name + ' ') == std::string_view::npos)
      continue;
    int number = 0;
    if (accepts([&] { number = text::parse_integer(value, name); }) &&
        text::concat(number) == value) {
      gst_structure_set(caps.get(), name.c_str(), G_TYPE_INT, number, nullptr);
    } else {
      gst_structure_set(caps.get(), name.c_str(), G_TYPE_STRING, value.c_str(), nullptr);
    }
  }
  if (is_video) {
    accepts([&] { gst::read_video_caps(caps.get()).spec.logical_tensor(); });
    return;
  }

  const std::array own_specs{TensorSpec{{1, 4, 4, 3}}};
  accepts([&] { gst::write_tensor_caps_as(own_specs, caps.get()); });
  std::vector<TensorSpec> specs;
  if (!accepts([&] { specs = gst::read_tensor_caps(caps.get()); })) return;
  const auto written = gst::write_tensor_caps(specs);
  const auto again = gst::write_tensor_caps(gst::read_tensor_caps(written.get()));
  require(gst_structure_is_equal(written.get(), again.get()), "our caps read back as themselves");
}
