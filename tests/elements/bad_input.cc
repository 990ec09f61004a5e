// Each bad setting, caps, file or size gives one bus error that names the cause and the value.
#include <glib/gstdio.h>
#include <sys/resource.h>

#include <clocale>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "elements/harness.h"
#include "support/temporary_directory.h"

namespace tessera::test {
namespace {

struct Case {
  std::string launch;
  std::string caps;
  std::vector<std::string> words;
  size_t bytes = 48;
};

std::vector<Case> bad_settings() {
  const std::string floats = tensor_caps("3:2:2:1", "float32");
  const std::string bytes = tensor_caps("3:4:4:1", "uint8");
  const std::string video = video_caps("RGB", 4, 4);
  return {
      {"quanttess", floats, {"scale", "multiplier"}},
      {"quanttess scale=-0.5", floats, {"scale", "-0.5"}},
      {"quanttess scale=nan", floats, {"scale", "nan"}},
      {"quanttess scale=inf", floats, {"scale", "inf"}},
      {"quanttess scale=1e-60", floats, {"scale", "1e-60"}},
      {"quanttess multiplier=-2", floats, {"multiplier", "-2"}},
      {"quanttess scale=1 multiplier=2", floats, {"scale", "multiplier"}},
      {"quanttess scale=1 zero-point=128", floats, {"zero-point", "128"}},
      {"quanttess scale=1 type=uint8 zero-point=-1", floats, {"zero-point", "-1"}},
      {"quanttess channel-scales=0.5,0.25", floats, {"2", "3 channels"}},
      {"quanttess channel-scales=0.5,,1", floats, {"channel-scales"}},
      {"quanttess channel-scales=\"[]\"", floats, {"channel-scales", "[]"}},
      {"quanttess channel-scales=1,1,1 channel-axis=Q", floats, {"channel-axis", "Q"}},
      {"quanttess scale=1 channel-zero-points=1,2,3.5", floats, {"channel-zero-points", "3.5"}},
      {"quanttess type=int7", floats, {"int7", "int8"}},
      {"quanttess type=\" \"", floats, {"type", "empty"}},
      {"quanttess scale=1 rounding=nearest", floats, {"rounding", "nearest", "even"}},
      {"quanttess type=mxfp4 layout=NHWC32c scale-rule=round", floats, {"scale-rule", "round"}},
      {"quanttess type=mxfp4", floats, {"mxfp4", "32"}},
      {"quanttess type=mxfp4 layout=mla:1x1x32", floats, {"mxfp4", "mla:1x1x32"}},
      {"quanttess layout=mla:0x4x3", bytes, {"mla:0x4x3"}},
      {"quanttess layout=mla:4x4", bytes, {"mla:4x4"}},
      {"quanttess layout=NCHW16", bytes, {"NCHW16"}},
      {"quanttess layout=NHWC2000000000c", bytes, {"2 GiB"}},
      {"quanttess input-layout=HW", bytes, {"HW", "1x4x4x3"}},
      {"quanttess input-layout=NCHW", video, {"input-layout", "NCHW"}},
      {"quanttess model-input=images", bytes, {"model-input", "images"}},
      {"quanttess backend=gpu", bytes, {"backend", "gpu"}},
      {"quanttess backend=dmabuf dma-heap=no-such-heap", bytes, {"no-such-heap"}},
      {"quanttess n-threads=-1", bytes, {"n-threads", "-1"}},
      {"quanttess max-buffers=-2", bytes, {"max-buffers", "-2"}},
      {"permute permutation=0,1,1,2", bytes, {"permutation", "0,1,1,2"}},
      {"permute permutation=0,1,2,4", bytes, {"permutation", "4"}},
      {"permute permutation=1,0", bytes, {"1x4x4x3"}},
      {"permute permutation=0,1,2,3,4,5,6,7,8", bytes, {"7,8", "rank 8"}},
      {"permute permutation=NCHW", bytes, {"permutation", "NCHW"}},
      {"permute", tensor_caps("96", "int4"), {"int4"}},
      {"detessdequant", bytes, {"scale"}},
      {"detessdequant scale=1 type=int16", bytes, {"int16"}},
      {"detessdequant scale=1 layout=NCHW16c", bytes, {"NCHW16c", "dense"}},
      {"detessdequant", "application/octet-stream", {"model"}},
      {"histogram bins=-1", video, {"bins", "-1"}},
      {"histogram bins=65537", video, {"65537", "65536"}},
      {"histogram range=5", video, {"range", "5"}},
      {"histogram range=0,0.5,1", video, {"range", "0,0.5,1"}},
      {"histogram range=9,1.5", video, {"range", "1.5"}},
      {"histogram range=0,nan", video, {"range", "nan"}},
      {"histogram", tensor_caps("12", "int32"), {"int32"}},
      {"preproc width=-1", video, {"width", "-1"}},
      {"preproc region=1,2,3", video, {"region", "1,2,3"}},
      {"preproc region=0,0,0,2", video, {"region", "0,0,0,2"}},
      {"preproc region=9223372036854775807,0,2,2", video, {"region", "32-bit"}},
      {"preproc region=4,0,2,2", video, {"region", "outside", "4x4"}},
      {"preproc video-direction=custom", video, {"video-direction", "custom"}},
      {"preproc height=-4", video, {"height", "-4"}},
      {"preproc width=16385", video, {"16385", "16384"}},
      {"preproc width=16384 height=16384", video, {"2 GiB"}},
      {"preproc batch-size=2000000000", video, {"2000000000"}},
      {"preproc batch-size=-1", video, {"batch-size", "-1"}},
      {"preproc roi-type=face", video, {"roi-type", "batch-size"}},
      {"preproc resize=fit", video, {"resize", "fit", "letterbox"}},
      {"preproc interpolation=lanczos", video, {"interpolation", "lanczos"}},
      {"preproc resize=crop crop-fraction=1.5", video, {"crop-fraction", "1.5"}},
      {"preproc border=256", video, {"border", "256"}},
      {"preproc channel-order=yuv", video, {"channel-order", "yuv"}},
      {"preproc pixel-max=-1", video, {"pixel-max", "-1"}},
      {"preproc mean=0.5,0.5", video, {"mean", "2"}},
      {"preproc mean=\"0.5 0.5 0.5\"", video, {"mean", "0.5 0.5 0.5"}},
      {"preproc std=0", video, {"std", "0"}},
      {"preproc colorimetry=bt710", video, {"colorimetry", "bt710"}},
      {"preproc colorimetry=1:99:0:0", video, {"colorimetry", "1:99:0:0"}},
      {"preproc colorimetry=sRGB", video_caps("NV12", 4, 4), {"sRGB", "NV12"}},
  };
}

std::vector<Case> bad_caps() {
  const std::string seventeen = text::join(std::vector<std::string>(17, "uint8"), ",");
  const std::vector<std::pair<std::string, std::vector<std::string>>> tensors{
      {"other/tensors,format=flexible", {"flexible"}},
      {"other/tensors,format=sparse", {"sparse"}},
      {"other/tensors,types=uint8", {"dimensions"}},
      {"other/tensors,dimensions=48", {"types"}},
      {"other/tensors,dimensions=8.40,types=uint8.uint8", {"dimensions=(string)"}},
      {"other/tensors,num_tensors=2,dimensions=48,types=uint8", {"48", "2"}},
      {"other/tensors,num_tensors=0,dimensions=48,types=uint8", {"num_tensors", "0"}},
      {tensor_caps(text::join(std::vector(17, 1), ","), seventeen), {"17", "16"}},
      {tensor_caps("3:0:4", "uint8"), {"4x0x3"}},
      {tensor_caps("3:-4:4", "uint8"), {"-4"}},
      {tensor_caps("3:x:4", "uint8"), {"dimensions", "x"}},
      {tensor_caps("1:1:1:1:1:1:1:1:48", "uint8"), {"rank 9", "8"}},
      {tensor_caps("4294967296:4294967296:3", "uint8"), {"4294967296", "overflow"}},
      {tensor_caps("99999999999999999999", "uint8"), {"99999999999999999999"}},
      {tensor_caps("2147483649", "uint8"), {"2147483649", "2 GiB"}},
      {tensor_caps("[]", "uint8"), {"dimensions", "[]"}},
      {tensor_caps("48", "uint8", ",scale=(string)\"[]\""), {"scale", "[]"}},
      {tensor_caps("48", "uint8", ",zero_point=3"), {"'zero_point'", "'zero-point'"}},
      {tensor_caps("48", "uint8", ",Scales=3"), {"'Scales'", "'scale'"}},
      {tensor_caps("48", "complex64"), {"complex64"}},
      {tensor_caps("48", "uint8", ",strides=1"), {"strides"}},
      {tensor_caps("48", "uint8", ",scale=-0.5"), {"scale", "-0.5"}},
      {tensor_caps("48", "uint8", ",scale=\"0,5\""), {"scale", "0,5"}},
      {tensor_caps("48", "uint8", ",scale=0.5:0.25"), {"2 scales", "48"}},
      {tensor_caps("48", "uint8", ",zero-point=256"), {"zero-point", "256"}},
      {tensor_caps("48", "uint8", ",zero-point=(gint64)4294967296"), {"4294967296"}},
      {tensor_caps("3:4:4:1", "uint8", ",layout=NCHW16c"), {"NCHW16c", "other/x-tiled-tensors"}},
  };
  std::vector<Case> cases{
      {"detessdequant scale=1", "other/x-tiled-tensors,dimensions=48,types=int8", {"layout"}},
      {"detessdequant scale=1 input-layout=NHWC",
       tiled_caps("3:4:4:1", "int8", "mla:4x4x3"),
       {"NHWC", "mla:4x4x3"}},
      {"detessdequant scale=1", tensor_caps("40,8", "int8,int8"), {"47", "48"}, 47},
      {"quanttess", tensor_caps("40,8", "int8,int8"), {"2 tensors"}},
      {"quanttess", tiled_caps("3:4:4:1", "int8", "mla:4x4x3"), {"other/x-tiled-tensors"}},
      {"quanttess", video_caps("NV12", 4, 4), {"NV12", "preproc"}},
      {"preproc", video_caps("v210", 4, 4), {"v210"}},
      {"preproc", video_caps("NV12", 4, 4, ",colorimetry=vivid"), {"colorimetry", "vivid"}},
      {"preproc", video_caps("NV12", 4, 4, ",chroma-site=left"), {"chroma-site", "left"}},
      {"preproc", video_caps("NV12", 4, 4, ",pixel-aspect-ratio=-1/1"), {"pixel-aspect-ratio"}},
  };
  for (const char* launch : {"quanttess", "permute", "histogram", "detessdequant scale=1"}) {
    for (const auto& [caps, words] : tensors) cases.push_back({launch, caps, words});
    cases.push_back({launch, tensor_caps("48", "uint8"), {"49", "48"}, 49});
    cases.push_back({launch, tensor_caps("48", "uint8"), {"0 bytes", "48"}, 0});
    // Caps that lie must cost no memory.
    cases.push_back({launch, tensor_caps("1:500000000", "uint8"), {"48", "500000000"}});
  }
  for (const char* launch : {"quanttess", "permute", "histogram", "preproc"}) {
    cases.push_back({launch, video_caps("RGB", 16385, 1), {"16385", "16384"}});
    cases.push_back({launch, video_caps("RGB", INT_MAX, INT_MAX), {"2147483647"}});
  }
  return cases;
}

/// Reports every case that fails, not just the first.
void expect_rejections(const std::vector<Case>& cases) {
  std::vector<std::string> failures;
  for (const Case& one : cases) {
    try {
      Harness(one.launch, one.caps).expect_rejection(make_buffer(ramp(one.bytes)), one.words);
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  EXPECT(failures.empty(), text::join(failures, "\n"));
}

std::string good_manifest() {
  return (std::ostringstream()
          << std::ifstream(TESSERA_SOURCE_DIR "/examples/detector_mpk.json").rdbuf())
      .str();
}

std::vector<Case> bad_manifests(const TemporaryDirectory& directory) {
  const std::string good = good_manifest();
  const auto replaced = [&](std::string_view from, std::string_view to) {
    std::string changed = good;
    for (size_t at = 0; (at = changed.find(from, at)) != std::string::npos; at += to.size()) {
      changed.replace(at, from.size(), to);
    }
    EXPECT(changed != good, from);
    return changed;
  };
  const std::pair<std::string, std::string> files[] = {
      {directory.path() + "/absent.json", "absent.json"},
      {directory.path(), directory.path()},
      {directory.write("empty.json", ""), "empty.json"},
      {directory.write("cut.json", good.substr(0, good.size() / 2)), "cut.json"},
      {directory.write("binary.json", "\xFF\xD8\xFF\xE0"), "binary.json"},
      {directory.write("deep.json", std::string(100'000, '[')), "64"},
      {directory.write("large.json", good + std::string(16 << 20, ' ')), "16 MiB"},
      {directory.write("cyclic.json", replaced("\"raw\"", "\"quantized\"")), "cyclic.json"},
      {directory.write("unknown.json", replaced("_transform", "_magic")), "_magic"},
      {directory.write("inconsistent.json", replaced("\"int8\"", "\"int16\"")), "stage"},
  };
  std::vector<Case> cases;
  for (const auto& [path, word] : files) {
    cases.push_back(
        {text::concat("preproc model=\"", path, "\""), video_caps("RGB", 4, 4), {word}});
    cases.push_back(
        {text::concat("detessdequant model=\"", path, "\""), "application/octet-stream", {word}});
  }
  return cases;
}

void expect_all_rejections() {
  const TemporaryDirectory directory;
  for (const auto& cases : {bad_settings(), bad_caps(), bad_manifests(directory)}) {
    expect_rejections(cases);
  }
}

/// Most systems have none installed, so this compiles one that has only numbers.
void use_decimal_comma_locale(const TemporaryDirectory& directory) {
  const std::string charmap = directory.write(
      "charmap", "<code_set_name> COMMA\nCHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n");
  const std::string source = directory.write("source",
                                             "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep "
                                             "\"<U002E>\"\ngrouping 3\nEND LC_NUMERIC\n");
  // Its status only says that the other categories are missing.
  // NOLINTNEXTLINE(bugprone-command-processor): the command has no outside input.
  std::ignore = std::system(text::concat("localedef --quiet -c -f '", charmap, "' -i '", source,
                                         "' '", directory.path(), "/comma'")
                                .c_str());
  g_setenv("LOCPATH", directory.path().c_str(), TRUE);
  EXPECT(std::setlocale(LC_NUMERIC, "comma") != nullptr);
  EXPECT(std::to_string(0.5) == "0,500000");
}

}  // namespace

TEST(rejects_invalid_settings) { expect_rejections(bad_settings()); }

TEST(rejects_invalid_caps_and_sizes) { expect_rejections(bad_caps()); }

TEST(rejects_invalid_manifests) { expect_rejections(bad_manifests(TemporaryDirectory())); }

TEST(settings_that_need_no_caps_fail_the_change_to_paused) {
  struct StartCase {
    const char* launch;
    GQuark domain = GST_LIBRARY_ERROR;
    int code = GST_LIBRARY_ERROR_SETTINGS;
  };
  const StartCase cases[] = {
      {"preproc width=-1"},
      {"preproc layout=nonsense"},
      {"preproc std=0"},
      {"preproc colorimetry=bt710"},
      {"preproc mean=127.5"},
      {"preproc type=uint8 zero-point=-1"},
      {"preproc width=320 model=" TESSERA_SOURCE_DIR "/examples/detector_mpk.json"},
      {"quanttess model-input=audio model=" TESSERA_SOURCE_DIR "/examples/detector_mpk.json"},
      {"quanttess scale=1 multiplier=1"},
      {"quanttess input-layout=nonsense"},
      {"permute permutation=0,0"},
      {"detessdequant layout=NCHW16c"},
      {"histogram range=2,1"},
      {"tensorview mean=x"},
      {"npyenc n-threads=-1"},
      {"preproc model=/absent_mpk.json", GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND},
      {"detessdequant model=/absent_mpk.json", GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND},
      {"permute backend=dmabuf dma-heap=absent", GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND},
  };
  for (const auto& [launch, domain, code] : cases) {
    Harness harness(launch);
    const auto messages = harness.take_error_messages();
    EXPECT(harness.has_failed_to_start() && messages.size() == 1, launch);
    Owned<GError> error;
    gst_message_parse_error(messages[0].get(), std::out_ptr(error), nullptr);
    EXPECT(g_error_matches(error.get(), domain, code), launch, ": ", error->message);
  }
}

TEST(rejects_a_buffer_without_caps) {
  Harness harness("quanttess");
  harness.flush();
  harness.expect_rejection(make_buffer(ramp(4)), {"no caps"});
}

TEST(rejects_unsatisfiable_downstream_caps) {
  for (const auto& [fields, word] : {std::pair("dimensions=6:8", "dimensions=(string)"),
                                     {"strides=1", "strides"},
                                     {"type=uint8", "'types'"},
                                     {"channel_order=bgr", "'channel-order'"},
                                     {"width=6", "'dimensions'"},
                                     {"dimensions=(string)\"[]\"", "[]"},
                                     {"types=int9", "int9"}}) {
    Harness("quanttess", tensor_caps("6:8", "uint8"), text::concat("other/tensors,", fields))
        .expect_rejection(make_buffer(ramp(48)), {word});
  }
}

TEST(reports_the_cause_of_caps_rejected_behind_a_queue) {
  Harness harness("queue ! quanttess", video_caps("NV12", 4, 4));
  EXPECT(harness.push(make_buffer(ramp(24))) == GST_FLOW_NOT_NEGOTIATED);
  EXPECT(harness.take_warnings().at(0).find("NV12") != std::string::npos);
}

TEST(rejects_memories_of_the_wrong_sizes) {
  Harness("detessdequant scale=1", tensor_caps("3,5", "int8,int8"))
      .expect_rejection(join(make_buffer(ramp(5)), make_buffer(ramp(3))), {"tensor 0", "5", "3"});
}

TEST(invalid_value_while_playing_is_an_error_until_corrected) {
  Harness harness("quanttess scale=1", tensor_caps("1", "float32"));
  expect_values(harness.convert(Floats{4}), {4});
  harness.set("scale", "-1");
  harness.expect_rejection(make_buffer(Floats{4}), {"scale", "-1"});
  harness.set("scale", "2");
  expect_values(harness.convert(Floats{4}), {2});
}

// Sanitizers reserve terabytes of address space.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(reports_errors_under_a_1_gib_memory_limit) {
  const rlimit cap{rlim_t{1} << 30, rlim_t{1} << 30};
  EXPECT(setrlimit(RLIMIT_AS, &cap) == 0);
  expect_all_rejections();

  Harness("histogram bins=65536 post-messages=true", tensor_caps("640:2:2:1", "uint16"))
      .expect_rejection(make_buffer(Bytes(5120)), {"post-messages", "1x640x65536", "1048576"});

  // QEMU takes no cap.
  if (rlimit now{}; getrlimit(RLIMIT_AS, &now) != 0 || now.rlim_cur != cap.rlim_cur) return;
  Harness("preproc width=12000 height=12000", video_caps("RGB", 4, 4))
      .expect_rejection(make_buffer(ramp(48)), {"1728000000"});
}
#endif

TEST(parses_numbers_in_a_decimal_comma_locale) {
  const TemporaryDirectory directory;
  use_decimal_comma_locale(directory);
  expect_all_rejections();

  Harness harness("quanttess channel-scales=0.5,0.25 check-range=false",
                  tensor_caps("2", "uint8", ",scale=1.5"));
  expect_values(harness.convert(Bytes{2, 4}), {6, 24});
  harness.expect_fields("scale=0.5:0.25");
}

}  // namespace tessera::test
