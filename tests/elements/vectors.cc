// Other people's test vectors, through the elements.
#include <fstream>
#include <nlohmann/json.hpp>

#include "elements/harness.h"
#include "tessera/tensor/type.h"

namespace tessera::test {
namespace {

using Json = nlohmann::json;

Json load_cases(std::string_view file) {
  const std::string path = get_test_data_path(file);
  Json cases = Json::parse(std::ifstream(path)).at("cases");
  EXPECT(!cases.empty());
  return cases;
}

std::string get_text(const Json& value) { return value.get<std::string>(); }

std::string caps_of(const Json& tensor) {
  auto extents = tensor["shape"].get<std::vector<int64_t>>();
  std::ranges::reverse(extents);
  return tensor_caps(extents.empty() ? "1" : text::join(extents, ":"), get_text(tensor["dtype"]));
}

Floats floats_of(const Json& tensor, const Bytes& bytes) {
  const bool is_integer = type_info(parse_type(get_text(tensor["dtype"]))).is_integer();
  return Harness(is_integer ? "detessdequant scale=1" : "detessdequant", caps_of(tensor))
      .convert<float>(bytes);
}

std::string list_of(const Json& tensor) {
  return text::join(floats_of(tensor, from_hex(get_text(tensor["hex"]))), ",");
}

std::string launch_for(const Json& one) {
  const Json& attributes = one["attributes"];
  if (one["op"] == "Transpose") {
    if (!attributes.contains("perm")) return "permute";
    return "permute permutation=" + text::join(attributes["perm"].get<std::vector<int>>(), ",");
  }
  const Json& inputs = one["inputs"];
  const bool widens = type_info(parse_type(get_text(one["outputs"][0]["dtype"]))).bits >
                      type_info(parse_type(get_text(inputs[0]["dtype"]))).bits;
  std::string launch = text::concat(widens ? "detessdequant" : "quanttess",
                                    " type=", get_text(one["outputs"][0]["dtype"]));
  if (inputs.size() == 1) return launch;
  const bool per_channel = list_of(inputs[1]).find(',') != std::string::npos;
  if (per_channel) launch += text::concat(" channel-axis=", attributes.value("axis", 1));
  launch += text::concat(per_channel ? " channel-scales=" : " scale=", list_of(inputs[1]));
  if (inputs.size() == 2) return launch;
  return text::concat(launch,
                      per_channel ? " channel-zero-points=" : " zero-point=", list_of(inputs[2]));
}

/// One byte for each of 32 packed codes.
Bytes unpack_codes(const Bytes& packed, int bits) {
  Bytes codes(32);
  for (int bit = 0; bit < 32 * bits; ++bit) {
    codes[bit / bits] |= (packed[bit / 8] >> bit % 8 & 1) << bit % bits;
  }
  return codes;
}

}  // namespace

TEST(onnx_cases) {
  for (const Json& one : load_cases("vectors/onnx_cases.json")) {
    const Json& input = one["inputs"][0];
    const Json& output = one["outputs"][0];
    const Bytes given = from_hex(get_text(input["hex"]));
    const Bytes expected = from_hex(get_text(output["hex"]));
    const Bytes actual = Harness(launch_for(one), caps_of(input)).convert(given);
    if (actual == expected) continue;

    // Only a NaN may differ: in its payload, or in float4, which has none.
    EXPECT(actual.size() == expected.size() && one["op"] != "Transpose", get_text(one["name"]));
    const Floats sources = floats_of(input, given);
    const Floats actual_values = floats_of(output, actual);
    const Floats expected_values = floats_of(output, expected);
    for (size_t i = 0; i < actual_values.size(); ++i) {
      const bool is_same =
          std::isnan(sources[i])
              ? std::isnan(actual_values[i]) == std::isnan(expected_values[i])
              : actual_values[i] == expected_values[i] &&
                    std::signbit(actual_values[i]) == std::signbit(expected_values[i]);
      EXPECT(is_same, get_text(one["name"]), ": value ", i, " is ", actual_values[i], ", not ",
             expected_values[i]);
    }
  }
}

TEST(mx_cases) {
  for (const Json& one : load_cases("vectors/mx_cases.json")) {
    const std::string name = get_text(one["name"]);
    const std::string element = get_text(one["element"]);
    const std::string type = element == "fp4e2m1"  ? "mxfp4"
                             : element == "mxint8" ? element
                                                   : "mx" + element;
    const std::string launch = text::concat(
        "quanttess type=", type, " scale-rule=", one["scale_rule"] == "rceil" ? "ceil" : "floor");
    const Bytes input = from_hex(get_text(one["input_f32_hex"]));
    const std::string caps = tensor_caps("32", "float32");
    if (one.contains("decoded_f32_hex")) {
      expect_values(Harness(launch + " ! detessdequant", caps).convert(input),
                    from_hex(get_text(one["decoded_f32_hex"])), 0, name);
      continue;
    }
    const Bytes block = Harness(launch, caps).convert(input);
    EXPECT(block.back() == one["scale"].get<int>(), name, ": the scale is ", int{block.back()});
    // The codes of a block that decodes to NaN mean nothing.
    if (block.back() == 0xFF) continue;
    expect_values(unpack_codes(block, type_info(parse_type(type)).bits),
                  from_hex(get_text(one["codes_hex"])), 0, name);
  }
}

TEST(sizes_of_real_models) {
  std::ifstream table(get_test_data_path("mla/sizes.csv"));
  std::string line;
  std::getline(table, line);
  while (std::getline(table, line)) {
    const auto cells = text::split(line, ",");
    const auto hwc = text::parse_integers(cells[0], "shape", 'x');
    Harness harness(text::concat("quanttess layout=", cells[1], " type=", cells[2]),
                    tensor_caps(text::concat(hwc[2], ':', hwc[1], ':', hwc[0], ":1"), cells[2]));
    const Bytes input(type_info(parse_type(cells[2])).bytes(hwc[0] * hwc[1] * hwc[2]));
    EXPECT(std::ssize(harness.convert(input)) == text::parse_integer(cells[3], "bytes"), line);
  }
}

}  // namespace tessera::test
