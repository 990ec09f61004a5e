#include "elements/histogram_message.h"

#include <cmath>
#include <numeric>

#include "core/structure.h"

namespace tessera::gst {
namespace {

constexpr std::array percents{1, 5, 25, 50, 75, 95, 99};

/// The middle of a bin, or for integers, of the codes in it: so a bin of one code is that code.
double get_bin_value(const ops::histogram::Plan& plan, size_t bin) {
  const auto [low, high] = plan.range();
  const auto bins = static_cast<size_t>(plan.params().bins);
  const double step = (high - low) / bins;
  const double from = low + step * bin;
  const double to = bin + 1 == bins ? high : low + step * (bin + 1);
  const TypeInfo& type = type_info(plan.input().type);
  if (!type.is_integer()) return std::midpoint(from, to);
  const auto* frame = std::get_if<FrameSpec>(&plan.params().input);
  const double largest = frame != nullptr ? (1 << frame->format->depth) - 1 : type.largest;
  // Only the last bin holds its upper edge.
  const double last = bin + 1 == bins ? std::floor(to) : std::ceil(to) - 1;
  return std::midpoint(std::max(std::ceil(from), type.lowest), std::min(last, largest));
}

struct Summary {
  std::vector<double> means;
  std::array<std::vector<double>, percents.size()> percentiles;

  /// For one channel of one image. All are NaN if nothing was counted.
  void add(const ops::histogram::Plan& plan, std::span<const int32_t> counts) {
    const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
    double sum = 0;
    int64_t below = 0;
    size_t next = 0;
    for (size_t bin = 0; bin < counts.size(); ++bin) {
      if (counts[bin] == 0) continue;
      const double value = get_bin_value(plan, bin);
      sum += value * counts[bin];
      below += counts[bin];
      while (next < percents.size() && below * 100 >= total * percents[next]) {
        percentiles[next++].push_back(value);
      }
    }
    while (next < percents.size()) percentiles[next++].push_back(NAN);
    means.push_back(total > 0 ? sum / total : NAN);
  }
};

void set_outlier_fields(GstStructure* fields, std::span<const ops::histogram::Outliers> outliers) {
  std::vector<int32_t> below;
  std::vector<int32_t> above;
  for (const ops::histogram::Outliers& channel : outliers) {
    below.push_back(channel.below);
    above.push_back(channel.above);
  }
  set_array(fields, "below", below);
  set_array(fields, "above", above);
}

/// The nominal codes of black and white.
void set_level_fields(GstStructure* fields, const FrameSpec& frame) {
  const bool is_full = frame.resolve_colorimetry().full_range == true;
  const int level_step = 1 << (frame.format->depth - 8);
  gst_structure_set(fields, "black", G_TYPE_INT, is_full ? 0 : 16 * level_step, "white", G_TYPE_INT,
                    is_full ? 256 * level_step - 1 : 235 * level_step, nullptr);
}

}  // namespace

void check_message_size(const ops::histogram::Plan& plan) {
  // Each value is a GValue of 24 bytes.
  constexpr int64_t max_value_count = int64_t{1} << 20;
  const Shape& shape = plan.output().shape;
  const int64_t value_count = shape[0] * shape[1] * (shape[2] + 3 + std::ssize(percents));
  if (value_count > max_value_count) {
    throw_error("post-messages would put ", value_count, " values in each message, for counts of ",
                shape, ", past the limit of ", max_value_count,
                "; lower bins or grid, or read the output tensor");
  }
}

void post_histogram(const BufferContext& context, const ops::histogram::Plan& plan,
                    std::span<const int32_t> counts, int64_t entry_count) {
  const Shape& shape = plan.output().shape;
  Summary summary;
  for (size_t at = 0; at < counts.size(); at += shape[2]) {
    summary.add(plan, counts.subspan(at, shape[2]));
  }

  const GstSegment* segment = &context.element->segment;
  const GstClockTime time = GST_BUFFER_PTS(context.input_buffer);
  const auto convert = [&](auto to_time) {
    const bool is_timed = segment->format == GST_FORMAT_TIME;
    return is_timed ? to_time(segment, GST_FORMAT_TIME, time) : GST_CLOCK_TIME_NONE;
  };
  // clang-format off
  GstStructure* fields = gst_structure_new("histogram",
      "timestamp", G_TYPE_UINT64, time,
      "stream-time", G_TYPE_UINT64, convert(gst_segment_to_stream_time),
      "running-time", G_TYPE_UINT64, convert(gst_segment_to_running_time),
      "duration", G_TYPE_UINT64, GST_BUFFER_DURATION(context.input_buffer),
      "batch", G_TYPE_INT, static_cast<int>(shape[0]),
      "count", G_TYPE_INT, static_cast<int>(entry_count),
      "channels", G_TYPE_INT, static_cast<int>(shape[1]),
      "bins", G_TYPE_INT, static_cast<int>(shape[2]), nullptr);
  // clang-format on
  set_array(fields, "range", plan.range());
  set_array(fields, "counts", counts);
  set_outlier_fields(fields, get_outliers(plan, context.workspace));
  if (const auto* frame = std::get_if<FrameSpec>(&plan.params().input))
    set_level_fields(fields, *frame);
  set_array(fields, "mean", summary.means);
  for (size_t i = 0; i < percents.size(); ++i) {
    set_array(fields, own(g_strdup_printf("p%d", percents[i])).get(), summary.percentiles[i]);
  }
  GstElement* element = &context.element->element;
  gst_element_post_message(element, gst_message_new_element(GST_OBJECT(element), fields));
}

}  // namespace tessera::gst
