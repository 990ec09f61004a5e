#include "tessera/transfer/conversion_chain.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tessera::transfer {
namespace {

ElementFormat get_element_format(const TensorSpec& spec) {
  const TypeInfo& type = type_info(spec.type);
  return {.element_size = ceil_div(type.bits, 8),
          .is_packed = !type.is_whole_bytes(),
          .is_narrow = type.bits < 8};
}

bool is_byte(Type type) { return type == Type::int8 || type == Type::uint8; }

class ChainBuilder {
 public:
  ChainBuilder(const TensorSpec& source, const TensorSpec& destination,
               std::span<const int> source_axes, const HardwareConfig& hardware)
      : hardware_(hardware),
        source_(source),
        destination_(destination),
        source_axes_(source_axes),
        chain_{get_element_format(source), get_element_format(destination)} {}

  ConversionChain plan(const Encoding& encoding) && {
    if (type_info(source_.type).bits < 8) add(Converter::make_unpacker(source_, hardware_), true);
    // Between 8-bit integers, scales this close round every code to itself.
    const bool are_bytes = is_byte(source_.type) && is_byte(destination_.type);
    const float tolerance = are_bytes && encoding.rounding == Rounding::even ? 1e-3F : 0;
    const int32_t shift = destination_.type == Type::int8 ? -128 : 128;
    if (are_bytes && source_.type != destination_.type && codes_match(shift, tolerance)) {
      add(Converter::make_sign_flipper(hardware_), source_.layout.is_dense());
    } else if (source_.type != destination_.type || !codes_match(0, tolerance)) {
      add_conversion(encoding);
    }
    if (type_info(destination_.type).bits < 8)
      add(Converter::make_packer(destination_, hardware_), false);
    return std::move(chain_);
  }

 private:
  /// How many of decoding and encoding come before the change of order.
  enum Split : uint8_t { neither, decoding, both };

  void add(Converter converter, bool is_before) {
    (is_before ? chain_.before : chain_.after)
        .push_back(std::make_shared<Converter>(std::move(converter)));
  }

  /// Whether each code of the output is that of the input plus `shift`.
  bool codes_match(int32_t shift, float tolerance) const {
    const Quantization& a = source_.quantization;
    const Quantization& b = destination_.quantization;
    if (a.per_channel() != b.per_channel()) return false;
    if (a.per_channel() && source_axes_[b.axis] != static_cast<int>(a.axis)) return false;
    for (int64_t channel = 0; channel < (a.per_channel() ? source_.shape[a.axis] : 1); ++channel) {
      if (std::abs(a.scale(channel) - b.scale(channel)) > tolerance * a.scale(channel))
        return false;
      if (int64_t{a.zero_point(channel)} + shift != b.zero_point(channel)) return false;
    }
    return true;
  }

  Split select_split() const {
    // Block scales belong to the stored order. Channels are only easy to count in a dense one,
    // and padding is written as codes.
    if (type_info(source_.type).is_block_scaled() ||
        type_info(destination_.type).is_block_scaled()) {
      return decoding;
    }
    if (!source_.layout.is_dense()) return neither;
    if (!destination_.layout.is_dense()) return both;
    return chain_.source.element_size < chain_.destination.element_size ? neither : both;
  }

  /// How many consecutive elements share a channel of `owner`, in the order of the input or the
  /// output.
  int64_t channel_run(const TensorSpec& owner, bool in_input) const {
    if (!owner.quantization.per_channel()) return 1;
    size_t axis = owner.quantization.axis;
    if (in_input && &owner == &destination_) axis = source_axes_[axis];
    if (!in_input && &owner == &source_) {
      axis = std::ranges::find(source_axes_, static_cast<int>(axis)) - source_axes_.begin();
    }
    return count_inner_elements((in_input ? source_ : destination_).shape, axis);
  }

  void add_conversion(const Encoding& encoding) {
    const Split split = select_split();
    if (source_.type != Type::float32) {
      const bool is_before = split != neither;
      const TypeInfo& type = type_info(destination_.type);
      const bool is_narrowing_cast = type.kind == TypeInfo::Kind::floating && type.bits < 32 &&
                                     !type.is_block_scaled() &&
                                     !destination_.quantization.has_scale();
      add(Converter::make_decoder(source_, channel_run(source_, is_before), is_narrowing_cast,
                                  hardware_),
          is_before);
    }
    if (destination_.type != Type::float32) {
      add(Converter::make_encoder(destination_, channel_run(destination_, split == both), encoding,
                                  hardware_),
          split == both);
    }
  }

  const HardwareConfig& hardware_;
  const TensorSpec& source_;
  const TensorSpec& destination_;
  std::span<const int> source_axes_;
  ConversionChain chain_;
};

}  // namespace

int64_t count_inner_elements(const Shape& shape, size_t axis) {
  return std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
}

ConversionChain plan_conversion_chain(const TensorSpec& source, const TensorSpec& destination,
                                      std::span<const int> source_axes, const Encoding& encoding,
                                      const HardwareConfig& hardware) {
  return ChainBuilder(source, destination, source_axes, hardware).plan(encoding);
}

}  // namespace tessera::transfer
