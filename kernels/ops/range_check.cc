#include "tessera/ops/range_check.h"

#include <algorithm>
#include <cmath>

#include "tessera/tensor/error.h"

namespace tessera::ops {
namespace {

constexpr double max_clipped_fraction = 0.4;
constexpr double min_code_count = 16;
constexpr std::string_view how_to_disable = " (check-range=false disables this check)";

/// The lowest and the highest real value of the input.
using Interval = std::array<double, 2>;

struct Criteria {
  bool checks_clipping = true;
  bool checks_code_count = true;
  /// Whether 8-bit codes must be three quarters used, and overshot by at most a quarter.
  bool checks_fill = false;
};

/// A quantisation of some input values.
struct Conversion {
  const TypeInfo* type;
  Quantization quantization;
  /// One for all channels, or one for each channel of `quantization`.
  std::vector<Interval> intervals;
};

double round_to_6_digits(double value) {
  if (value == 0) return 0;
  const double factor = std::pow(10, 5 - std::floor(std::log10(std::abs(value))));
  return std::round(value * factor) / factor;
}

std::string format_number(double value) {
  return text::to_string(static_cast<float>(round_to_6_digits(value)));
}

Interval merge_intervals(std::span<const Interval> intervals) {
  return std::ranges::fold_left(intervals, intervals[0], [](Interval a, Interval b) {
    return Interval{std::min(a[0], b[0]), std::max(a[1], b[1])};
  });
}

std::vector<Interval> get_intervals(const Picture& picture) {
  std::vector<Interval> intervals(std::max({picture.mean.size(), picture.std.size(), size_t{1}}));
  for (size_t channel = 0; channel < intervals.size(); ++channel) {
    intervals[channel] = picture.get_range(channel);
    std::ranges::sort(intervals[channel]);
  }
  return intervals;
}

/// The position of `value` among the type's codes, which for a float are not evenly spaced.
double get_code_index(const TypeInfo& type, double value) {
  value = std::clamp(value, type.lowest, type.largest);
  if (type.is_integer() || value == 0) return std::round(value);
  const int min_exponent = 2 - (1 << (type.exponent_bits - 1));
  const int exponent = std::max(std::ilogb(value), min_exponent);
  const double binades = exponent - min_exponent + std::ldexp(std::abs(value), -exponent);
  return std::copysign(std::round(std::ldexp(binades, type.mantissa_bits)), value);
}

std::string format_mean_and_std(double mean, double std) {
  return text::concat("mean=", format_number(mean), " std=", format_number(std));
}

/// Describes the first channel that fails `criteria`. Empty if none does.
std::string find_fault(const Conversion& conversion, const Criteria& criteria) {
  const auto& [type, quantization, intervals] = conversion;
  const size_t channel_count =
      std::max({intervals.size(), quantization.scales.size(), quantization.zero_points.size()});
  for (size_t channel = 0; channel < channel_count; ++channel) {
    const auto [low, high] = intervals[channel % intervals.size()];
    const float scale = quantization.scale(channel);
    const int32_t zero_point = quantization.zero_point(channel);
    const double first = low / scale + zero_point;
    const double last = high / scale + zero_point;
    const double kept = std::min(last, type->largest) - std::max(first, type->lowest);
    const double clipped = last > first ? 1 - std::max(kept, 0.0) / (last - first) : 0;
    const double code_count = get_code_index(*type, last) - get_code_index(*type, first) + 1;
    const bool is_filled = kept >= 0.75 * 255 && last - first - kept <= 0.25 * 255;

    std::string fault;
    if (criteria.checks_clipping && clipped > max_clipped_fraction) {
      fault = text::concat(std::round(clipped * 100), "% of that range is clipped");
    } else if (criteria.checks_code_count &&
               code_count < std::min(min_code_count, std::ldexp(0.25, type->bits))) {
      fault = text::concat("only ", code_count, " of its codes are used");
    } else if (criteria.checks_fill && type->is_integer() && type->bits == 8 && !is_filled) {
      fault = "a normalisation is probably missing (pixel-max=1 on preproc says that it is not)";
    } else {
      continue;
    }
    return text::concat("with scale ", scale, " and zero-point ", zero_point, ", values from ",
                        format_number(low), " to ", format_number(high), " become ",
                        format_number(first), " to ", format_number(last), " in ", type->name,
                        ", which holds ", type->lowest, " to ", type->largest, ", so ", fault);
  }
  return {};
}

/// Collects candidate settings, most likely first, and selects the first that passes the check.
class Advisor {
 public:
  Advisor(const Conversion& conversion, const OutputParams& params)
      : conversion_(conversion),
        uses_multiplier_(params.quantization.multiplier.has_value()),
        has_scale_(params.quantization.has_scale()),
        can_change_quantization_(!params.is_quantization_fixed &&
                                 !conversion.quantization.per_channel()) {}

  /// A scale that was meant as a multiplier or the reverse, and a missing zero point.
  void add_quantization_corrections() {
    if (!can_change_quantization_) return;
    const double scale = conversion_.quantization.scale(0);
    if (has_scale_) {
      add_quantization(
          uses_multiplier_
              ? text::concat("scale=", format_number(1 / scale), " instead of multiplier")
              : text::concat("multiplier=", format_number(scale), " instead of scale"),
          1 / scale, conversion_.quantization.zero_point(0));
    }
    const TypeInfo& type = *conversion_.type;
    if (!type.is_integer()) return;
    const auto [low, high] = merge_intervals(conversion_.intervals);
    const int32_t centered =
        round_zero_point((type.lowest + type.largest - (low + high) / scale) / 2);
    add_quantization(text::concat("zero-point=", centered), scale, centered);
  }

  /// The quantisation that spreads the input over all codes.
  void add_fitted_quantization() {
    if (!can_change_quantization_) return;
    const TypeInfo& type = *conversion_.type;
    const auto [low, high] = merge_intervals(conversion_.intervals);
    const double scale = type.is_integer() ? (std::max(high, 0.0) - std::min(low, 0.0)) /
                                                 (type.largest - type.lowest)
                                           : std::max(-low, high) / type.largest;
    const int32_t zero_point =
        type.is_integer() ? round_zero_point(type.lowest - std::min(low, 0.0) / scale) : 0;
    add_quantization(text::concat(uses_multiplier_ ? "multiplier=" : "scale=",
                                  format_number(uses_multiplier_ ? 1 / scale : scale),
                                  " zero-point=", zero_point),
                     scale, zero_point);
  }

  /// The normalisations that most models use.
  void add_common_normalizations(const ImageRangeOptions& options) {
    const std::string_view neutral = options.may_have_normalization ? " mean=0 std=1" : "";
    if (options.may_have_normalization) add_normalization("pixel-max=1 mean=0 std=1", {}, options);
    add_normalization(text::concat("pixel-max=255", neutral), {.std = {1.0 / 255}}, options);
    add_mean_and_std(0.5, 0.5, options);
  }

  /// The normalisation that spreads black to white over all codes.
  void add_fitted_normalization(const ImageRangeOptions& options) {
    const auto& [type, quantization, intervals] = conversion_;
    const double black = (type->lowest - quantization.zero_point(0)) * quantization.scale(0);
    const double span = (type->largest - type->lowest) * quantization.scale(0);
    add_mean_and_std(0 - black / span, 1 / span, options);
  }

  /// Prefers a candidate that fills the codes. Empty if none passes.
  std::string select_advice(const Criteria& criteria) const {
    for (const bool checks_fill : {true, criteria.checks_fill}) {
      for (const auto& [settings, conversion] : candidates_) {
        if (find_fault(conversion, {true, true, checks_fill}).empty()) return "; set " + settings;
      }
    }
    return {};
  }

 private:
  int32_t round_zero_point(double value) const {
    // The offset breaks a tie upwards, whatever the rounding error of the scale.
    // fmax() also replaces NaN. Zero points have 32 bits, even where the type is wider.
    const double lowest = std::max<double>(conversion_.type->lowest, INT32_MIN);
    const double largest = std::min<double>(conversion_.type->largest, INT32_MAX);
    return static_cast<int32_t>(std::fmin(std::fmax(std::floor(value + 0.501), lowest), largest));
  }

  void add_quantization(std::string settings, double scale, int32_t zero_point) {
    candidates_.emplace_back(std::move(settings), conversion_).second.quantization = {
        {static_cast<float>(scale)}, {zero_point}};
  }

  void add_normalization(const std::string& settings, const Picture& picture,
                         const ImageRangeOptions& options) {
    candidates_.emplace_back(text::concat(settings, options.advice_suffix), conversion_)
        .second.intervals = get_intervals(picture);
  }

  void add_mean_and_std(double mean, double std, const ImageRangeOptions& options) {
    add_normalization(text::concat(options.may_have_normalization ? "pixel-max=1 " : "",
                                   format_mean_and_std(mean, std)),
                      {.mean = {mean}, .std = {std}}, options);
  }

  const Conversion& conversion_;
  bool uses_multiplier_;
  bool has_scale_;
  bool can_change_quantization_;
  std::vector<std::pair<std::string, Conversion>> candidates_;
};

}  // namespace

void check_normalization_units(double pixel_max, std::span<const double> mean,
                               std::span<const double> std) {
  const double max_mean = mean.empty() ? 0 : std::ranges::max(mean);
  const double max_std = std.empty() ? 1 : std::ranges::max(std);
  const auto are_too_large_for = [&](double white) {
    return max_mean > white || (!std.empty() && max_std > 16 * white);
  };
  const bool are_too_small = pixel_max >= 100 && max_mean <= 1 && max_std < 1;
  if (!are_too_small && !are_too_large_for(pixel_max)) return;
  const std::string_view advice = are_too_small             ? "; set pixel-max=1"
                                  : !are_too_large_for(255) ? "; set pixel-max=255"
                                                            : "";
  throw_error("the units differ: pixel-max puts white at ", pixel_max, ", but mean is ", max_mean,
              " and std is ", max_std, advice, how_to_disable);
}

std::string suggest_normalization(double low, double high) {
  const auto is_near = [&](double black, double white) {
    return std::max(std::abs(low - black), std::abs(high - white)) <= (white - black) / 4;
  };
  if (is_near(0, 1)) return {};
  if (is_near(-2.12, 2.64)) return "mean=0.485,0.456,0.406 std=0.229,0.224,0.225";
  if (is_near(-1, 1)) return format_mean_and_std(0.5, 0.5);
  return is_near(0, 255) ? "pixel-max=255"
                         : format_mean_and_std(0 - low / (high - low), 1 / (high - low));
}

void check_image_range(const TensorSpec& output, const OutputParams& params,
                       const ImageRangeOptions& options) {
  const TypeInfo& type = type_info(output.type);
  if (!params.check_range || !type.takes_scale() || !output.picture) return;
  Conversion conversion{&type, output.quantization, get_intervals(*output.picture)};
  if (output.quantization.per_channel() && output.axis_names()[output.quantization.axis] != 'C') {
    conversion.intervals = {merge_intervals(conversion.intervals)};
  }
  // A thermal camera's scene spans few of its 16-bit levels, so a narrow window is deliberate.
  const bool is_deep = output.picture->source_depth > 8;
  const Criteria criteria{
      .checks_clipping = !is_deep,
      .checks_fill = options.has_default_normalization && !params.expects_unit_range && !is_deep};
  const std::string fault = find_fault(conversion, criteria);
  if (fault.empty()) return;

  Advisor advisor(conversion, params);
  advisor.add_quantization_corrections();
  advisor.add_common_normalizations(options);
  // If only the fill is wrong, the quantisation is plausible and the normalisation is not.
  if (!find_fault(conversion, {}).empty()) advisor.add_fitted_quantization();
  advisor.add_fitted_normalization(options);
  throw_error(fault, advisor.select_advice(criteria), how_to_disable);
}

void check_code_range(const TensorSpec& input, const TensorSpec& output,
                      const OutputParams& params) {
  const TypeInfo& source = type_info(input.type);
  const TypeInfo& type = type_info(output.type);
  if (!params.check_range || !source.is_integer() || source.bits != 8 || !type.takes_scale() ||
      input.quantization.per_channel()) {
    return;
  }
  const double scale = input.quantization.scale(0);
  const double zero_point = input.quantization.zero_point(0);
  const Interval interval{(source.lowest - zero_point) * scale,
                          (source.largest - zero_point) * scale};
  const Conversion conversion{&type, output.quantization, {interval}};
  const std::string fault = find_fault(conversion, {.checks_code_count = false});
  if (fault.empty()) return;

  Advisor advisor(conversion, params);
  advisor.add_fitted_quantization();
  throw_error("the input's ", input.type, " codes saturate: ", fault, advisor.select_advice({}),
              how_to_disable);
}

}  // namespace tessera::ops
