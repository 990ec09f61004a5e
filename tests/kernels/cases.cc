#include "cases.h"

#include <cstdlib>
#include <cstring>
#include <numeric>

namespace tessera::test {

std::vector<int64_t> Random::permutation(size_t rank) {
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  for (size_t i = rank; i > 1; --i) std::swap(axes[i - 1], axes[between(0, i - 1)]);
  return axes;
}

std::vector<std::byte> Random::bytes(size_t count) {
  std::vector<std::byte> result(count);
  for (std::byte& byte : result) byte = static_cast<std::byte>(engine_());
  return result;
}

Shape Random::shape(size_t rank, int64_t max_elements) {
  std::vector<int64_t> extents(rank);
  for (const int64_t axis : permutation(rank)) {
    const int64_t extent = pick({int64_t{1}, between(2, 4), between(2, 4), between(5, 20),
                                 16 * between(1, 5), between(15, 70), between(60, 300)});
    extents[axis] = extent <= max_elements ? extent : between(1, max_elements);
    max_elements /= extents[axis];
  }
  return Shape(extents);
}

Layout Random::layout(const std::string& axes, Type type) {
  const TypeInfo& info = type_info(type);
  if (info.is_whole_bytes() && one_in(3)) {
    const auto side = [&] { return pick({between(1, 4), between(1, 40), int64_t{128}}); };
    std::string text = pick({"mla:", "mla-c16:", "mla-cblock:"});
    for (size_t i = 1; i < axes.size(); ++i) text += text::concat(i > 1 ? "x" : "", side());
    return Layout::parse(text);
  }
  if (!info.is_block_scaled() && one_in(12)) return Layout::parse("tenstorrent");
  std::string text;
  for (const int64_t axis : permutation(axes.size())) text += axes[axis];
  if (!one_in(3)) text = one_in(2) ? axes : "NC" + axes.substr(1, axes.size() - 2);
  const auto any_axis = [&] { return one_in(2) ? 'C' : axes[between(0, std::ssize(axes) - 1)]; };
  for (int blocks = pick({0, 0, 1, 1, 2}); blocks > 0; --blocks) {
    const size_t at = one_in(3) ? text.size() - 1 : text.size();
    const char axis = any_axis();
    const bool may_insert = text.size() == axes.size() && text.find(axis) < at;
    text.insert(may_insert ? at : text.size(), text::concat(pick({2, 3, 4, 8, 16, 40}), axis));
  }
  if (info.is_block_scaled()) text += text::concat(pick({32, 32, 64}), any_axis());
  return Layout::parse(text);
}

Strides Random::strides(const TensorSpec& spec) {
  Strides strides{.offset = between(0, 5)};
  int64_t step = type_info(spec.type).bits / 8;
  for (size_t axis = spec.shape.rank(); axis-- > 0;) {
    strides.bytes[axis] = step;
    step = step * spec.shape[axis] + (one_in(2) ? 0 : between(1, 3) * strides.bytes[axis]);
  }
  if (one_in(3)) {
    int64_t& last = strides.bytes[spec.shape.rank() - 1];
    strides.offset += last * (spec.shape[spec.shape.rank() - 1] - 1);
    last = -last;
  }
  return strides;
}

Quantization Random::quantization(const Shape& shape, Type type) {
  const TypeInfo& info = type_info(type);
  Quantization quantization;
  if (!info.takes_scale()) return quantization;
  const size_t axis = between(0, shape.rank() - 1);
  const int64_t channels = one_in(3) ? shape[axis] : 1;
  if (channels > 1) quantization.axis = axis;
  for (int64_t channel = 0; channel < channels; ++channel) {
    quantization.scales.push_back(one_in(4) ? 0.25F : static_cast<float>(real(0.004, 0.3)));
    if (!info.is_integer()) continue;
    quantization.zero_points.push_back(static_cast<int32_t>(
        between(static_cast<int64_t>(info.lowest), static_cast<int64_t>(info.largest))));
  }
  return quantization;
}

std::vector<double> Random::values(int64_t count, double scale) {
  std::vector<double> result(count);
  for (double& value : result) {
    value = real(-160, 160) * scale;
    if (one_in(4)) value = (static_cast<double>(between(-300, 300)) + 0.5) * scale;
    if (one_in(16)) value = std::ldexp(value, static_cast<int>(between(-30, 30)));
    if (one_in(200)) value = pick<double>({NAN, INFINITY, -INFINITY, 0.0, -0.0, 1e-40, -3e38});
  }
  return result;
}

int get_case_count(int usual) {
  const char* effort = std::getenv("TESSERA_TEST_EFFORT");
  return static_cast<int>(usual * text::parse_real(effort != nullptr ? effort : "1", "effort"));
}

std::vector<int64_t> find_axes(std::string_view from, const Layout& layout) {
  std::vector<int64_t> axes;
  for (const char name : layout.axes().empty() ? from : layout.axes()) {
    axes.push_back(static_cast<int64_t>(from.find(name)));
  }
  return axes;
}

void expect_equal_tensors(const TensorSpec& spec, std::span<const std::byte> actual,
                          std::span<const std::byte> expected) {
  EXPECT(actual.size() == expected.size(), actual.size(), " bytes, not ", expected.size());
  if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return;
  const TypeInfo& info = type_info(spec.type);
  const std::vector<uint64_t> actual_codes = reference::read_codes(spec, actual);
  const std::vector<uint64_t> expected_codes = reference::read_codes(spec, expected);
  const reference::Addresses addresses(spec);
  std::vector<std::byte> patched(actual.begin(), actual.end());
  for (int64_t i = 0; i < std::ssize(actual_codes); ++i) {
    if (actual_codes[i] == expected_codes[i]) continue;
    const double actual_value = reference::decode(actual_codes[i], spec.type);
    const double expected_value = reference::decode(expected_codes[i], spec.type);
    EXPECT(std::isnan(actual_value) && std::isnan(expected_value), "element ", i, " is ",
           actual_value, ", not ", expected_value);
    reference::write_bits(patched, info.bits, expected_codes[i],
                          [&](int bit) { return addresses.bit_address(i, bit); });
  }
  const auto [differs, _] = std::ranges::mismatch(patched, expected);
  EXPECT(differs == patched.end(), "padding or scale byte ", differs - patched.begin());
}

}  // namespace tessera::test
