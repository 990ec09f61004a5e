// The normalisation guard, and the advice that it gives.
#include "elements/harness.h"

namespace tessera::test {
namespace {

struct RangeCase {
  std::string preproc;
  /// If set, a quanttess with these settings follows.
  std::string quanttess;
  std::string expected_advice;
};

std::string get_launch(const RangeCase& settings) {
  return text::concat("preproc channel-order=gray ", settings.preproc,
                      settings.quanttess.empty() ? "" : " ! quanttess ", settings.quanttess);
}

/// Every level of 8-bit grey.
std::string get_ramp_caps() { return video_caps("GRAY8", 256, 1); }

/// The text between "; set " and the closing remark. Nothing if there is no error.
std::optional<std::string> find_advice(const std::string& launch) {
  Harness harness(launch, get_ramp_caps());
  harness.push(make_buffer(ramp(256)));
  const std::vector<std::string> errors = harness.take_errors();
  if (errors.empty()) return std::nullopt;
  const size_t start = errors[0].find("; set ");
  EXPECT(start != std::string::npos, launch, " gave no advice: ", errors[0]);
  return errors[0].substr(start + 6, errors[0].rfind(" (check-range") - start - 6);
}

RangeCase apply_advice(RangeCase settings, std::string advice) {
  const bool is_for_preproc = settings.quanttess.empty() || advice.ends_with(" on preproc");
  advice = advice.substr(0, advice.find(" on preproc"));
  if (const size_t at = advice.find("instead of "); at != std::string::npos) {
    advice.erase(at, 11).append("=0");
  }
  (is_for_preproc ? settings.preproc : settings.quanttess) += ' ' + advice;
  return settings;
}

/// The advice must pass the check, and keep the image's levels.
void expect_advice_works(const RangeCase& settings, const std::string& advice) {
  const std::string launch = get_launch(apply_advice(settings, advice));
  Floats values = Harness(launch + " ! detessdequant", get_ramp_caps()).convert<float>(ramp(256));
  const auto level_count = std::ranges::unique(values).begin() - values.begin();
  EXPECT(level_count >= (launch.contains("int4") || launch.contains("float4") ? 4 : 16), launch,
         ": ", level_count);
}

}  // namespace

TEST(rejects_a_wrong_normalization_and_names_the_fix) {
  const RangeCase cases[] = {
      {"type=int8 mean=0.5 std=0.5 scale=127.5", "", "multiplier=127.5 instead of scale"},
      {"type=int8 mean=0.5 std=0.5 multiplier=0.0078125", "",
       "scale=0.0078125 instead of multiplier"},
      {"type=uint8 mean=0.5 std=0.5 scale=0.0078125", "", "zero-point=128"},
      {"pixel-max=255 mean=0.485 std=0.229", "", "pixel-max=1"},
      {"mean=127.5 std=127.5", "", "pixel-max=255"},
      {"std=255", "", "pixel-max=255"},
      {"type=uint8 scale=1", "", "pixel-max=255"},
      {"", "type=uint8 scale=1", "pixel-max=255 on preproc"},
      {"type=int8 scale=255 zero-point=-128", "", "multiplier=255 instead of scale"},
      {"type=uint8 scale=0.0078125 zero-point=128", "", "mean=0.5 std=0.5"},
      {"type=int16 scale=32767", "", "multiplier=32767 instead of scale"},
      {"type=uint4 scale=15", "", "multiplier=15 instead of scale"},
      {"type=float8e4m3fn scale=448", "", "multiplier=448 instead of scale"},
  };
  for (const RangeCase& settings : cases) {
    const std::string advice = find_advice(get_launch(settings)).value_or("no error");
    EXPECT(advice == settings.expected_advice, get_launch(settings), ": ", advice);
    expect_advice_works(settings, advice);
    EXPECT(!find_advice(get_launch(settings) + " check-range=false"), get_launch(settings));
  }
}

TEST(every_suggestion_works_when_followed) {
  int advice_count = 0;
  for (const char* normalization : {"", "pixel-max=255", "mean=0.45 std=0.22"}) {
    for (const char* type :
         {"int8", "uint8 zero-point=128", "int16", "uint4", "float8e5m2", "float4e2m1"}) {
      for (const char* scale :
           {"scale=1e-7", "scale=0.004", "scale=1", "scale=127", "multiplier=0.02"}) {
        const std::string quantization = text::concat("type=", type, ' ', scale);
        for (const RangeCase& settings :
             {RangeCase{text::concat(normalization, ' ', quantization), "", ""},
              RangeCase{normalization, quantization, ""}}) {
          const std::optional<std::string> advice = find_advice(get_launch(settings));
          if (advice) expect_advice_works(settings, *advice);
          advice_count += advice.has_value();
        }
      }
    }
  }
  EXPECT(advice_count > 90, advice_count);
}

TEST(advice_keeps_a_quantization_that_downstream_requires) {
  Harness("preproc", get_ramp_caps(), "other/tensors,types=int8,scale=0.5,zero-point=0")
      .expect_rejection(make_buffer(ramp(256)), {"; set mean=0.501961 std=0.00784314"});
}

TEST(pixel_max_of_255_gives_plain_bytes) {
  for (const char* launch : {"type=uint8", "! quanttess type=uint8"}) {
    Harness harness(text::concat("preproc channel-order=gray pixel-max=255 ", launch),
                    get_ramp_caps());
    expect_values(harness.convert(ramp(256)), ramp(256), 0, launch);
    harness.expect_fields("scale=1 zero-point=0");
  }
}

TEST(accepts_a_narrow_window_on_16_bit_video) {
  for (const char* launch : {"", "! quanttess"}) {
    Harness harness(text::concat("preproc channel-order=gray pixel-max=65535 mean=30000 std=100 ",
                                 launch, " type=int8 scale=0.01"),
                    video_caps("GRAY16_LE", 4, 1));
    expect_values(harness.convert<int8_t>(std::vector<uint16_t>{0, 29950, 30100, 65535}),
                  {-128, -50, 100, 127}, 0, launch);
  }
}

TEST(rejects_saturation_of_an_8_bit_tensor) {
  const std::string caps = tensor_caps("256", "uint8");
  for (const char* launch :
       {"quanttess type=int8 scale=0.003921569 zero-point=-128", "quanttess type=int8"}) {
    Harness(launch, caps)
        .expect_rejection(make_buffer(ramp(256)), {"saturate", "; set scale=1 zero-point=-128"});
  }
  EXPECT(Harness("quanttess type=int8 scale=1 zero-point=-128", caps)
             .convert<int8_t>(ramp(256))[255] == 127);
}

}  // namespace tessera::test
