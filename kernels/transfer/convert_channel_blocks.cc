// Converts runs that are gathered from blocks of 16 channels, with no scratch memory.
#include <utility>

#include "tessera/transfer/blocking.h"

namespace tessera::transfer {
namespace {

std::optional<Conversion> gather_direct(const BlockProblem& problem) {
  if (!problem.direct_conversion) return {};
  return gather_channel_blocks(*problem.direct_conversion, problem.tail_padding);
}

}  // namespace

std::optional<Conversion> gather_channel_blocks(Conversion conversion, int64_t tail_padding) {
  using simd::channel_block_size;
  std::shared_ptr<const Converter>& converter = conversion.converter;
  const auto blocks = std::ranges::find(
      conversion.loops, channel_block_size * converter->get_destination_size(), &Loop::destination);
  if (conversion.count != channel_block_size || blocks == conversion.loops.end()) return {};
  if (conversion.source_byte_stride == channel_block_size) {
    converter = converter->with_channel_block_mode(simd::ChannelBlockMode::byte_planes);
  } else if (conversion.source_byte_stride != 1) {
    return {};
  }
  conversion.count = channel_block_size * blocks->extent - tail_padding;
  if (!converter || !converter->can_gather(conversion.count)) return {};
  conversion.channel_block_stride = blocks->source;
  conversion.loops.erase(blocks);
  return conversion;
}

std::optional<Box> merge_partial_block(Box whole, const Box& partial) {
  const bool are_values =
      whole.content == Box::Content::values && partial.content == Box::Content::values;
  if (!are_values || whole.padding > 0 || partial.padding == 0 ||
      whole.digits.size() != partial.digits.size())
    return {};
  std::vector<Box::Digit> filled = partial.digits;
  filled.back().extent += partial.padding;
  for (Box::Digit& digit : whole.digits) {
    Index origin = whole.origin;
    origin[digit.axis] += digit.extent * digit.step;
    if (origin != partial.origin || whole.offset + digit.extent * digit.stride != partial.offset)
      continue;
    const int64_t blocks = std::exchange(digit.extent, 1);
    const bool is_next = whole.digits == filled;
    digit.extent = blocks + is_next;
    if (is_next) return whole;
  }
  return {};
}

bool gathers_all_channels(const BlockProblem& problem, int64_t channel_count,
                          const HardwareConfig& hardware) {
  return &simd::select_kernel(get_block_kernels(), problem, hardware) == &convert_channel_blocks &&
         gather_direct(problem)->count == channel_count;
}

constexpr BlockKernel convert_channel_blocks{
    {"convert_channel_blocks",
     [](auto& problem, auto&) { return gather_direct(problem).has_value(); },
     [](auto& problem, auto&) { return Block(*gather_direct(problem)); }},
    [](auto& problem, auto& hardware) {
      return grow_block(problem, {hardware.short_run_bytes, hardware.copy_block_bytes / 4, 3},
                        hardware);
    }};

}  // namespace tessera::transfer
