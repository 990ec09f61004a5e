// Tensors read and written one element at a time, from the layouts' formulas.
#pragma once

#include <vector>

#include "support/reference_numbers.h"
#include "tessera/tensor/spec.h"

namespace tessera::reference {

/// Where each logical element of a tensor is stored.
class Addresses {
 public:
  explicit Addresses(const TensorSpec& spec) : spec_(spec), size_(type_info(spec.type).bits / 8) {
    if (spec.layout.is_mla()) {
      compute_tile_offsets();
    } else {
      compute_block_offsets();
    }
  }

  /// With padding. Not for the MLA's layouts.
  int64_t stored_elements() const { return stored_elements_; }
  int64_t mla_bytes() const { return std::ssize(mla_padding_); }
  /// A byte of a spare channel: which byte of the pad value it is, and an element of its pixel.
  struct PaddingByte {
    int byte;
    int64_t element;
  };
  const std::vector<std::optional<PaddingByte>>& mla_padding() const { return mla_padding_; }

  /// The place of row-major element `i` in the stored order. Not for the MLA's layouts.
  int64_t position(int64_t i) const { return offsets_[i]; }
  /// The channel of a stored element along the quantisation's axis, which may be a spare one.
  int64_t channel_at(int64_t position) const {
    int64_t channel = 0;
    int64_t step = 1;
    for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
      if (term->axis == spec_.quantization.axis + extents_.size() - spec_.shape.rank()) {
        channel += position % term->extent * step;
        step *= term->extent;
      }
      position /= term->extent;
    }
    return channel;
  }

  /// The byte and the bit in it that hold one bit of element `i`.
  int64_t bit_address(int64_t i, int bit) const {
    if (spec_.layout.is_mla()) return (offsets_[i] + bit / 8 * planes_[i]) * 8 + bit % 8;
    if (spec_.strides) return offsets_[i] * 8 + bit;
    return offsets_[i] * type_info(spec_.type).bits + bit;
  }

 private:
  struct Term {
    size_t axis;
    int64_t extent;
    int64_t later_blocks = 1;
  };

  void compute_block_offsets() {
    const Layout& layout = spec_.layout;
    const bool is_tenstorrent = layout.kind() == Layout::Kind::tenstorrent;
    const size_t rank = std::max({spec_.shape.rank(), layout.axes().size(), size_t{2}});
    extents_.assign(rank - spec_.shape.rank(), 1);
    extents_.insert(extents_.end(), spec_.shape.begin(), spec_.shape.end());
    const size_t unnamed = rank - layout.axes().size();
    for (size_t axis = 0; axis < unnamed; ++axis) terms_.push_back({axis, 0});
    for (const auto& [name, size] : layout.terms()) {
      terms_.push_back({unnamed + layout.axes().find(name), size});
    }
    if (is_tenstorrent) {
      terms_.insert(terms_.end(), {{rank - 2, 2}, {rank - 1, 2}, {rank - 2, 16}, {rank - 1, 16}});
    }
    for (size_t i = 0; i < terms_.size(); ++i) {
      Term& term = terms_[i];
      for (size_t later = i + 1; later < terms_.size(); ++later) {
        if (terms_[later].axis == term.axis) term.later_blocks *= terms_[later].extent;
      }
      if (term.extent == 0) term.extent = ceil_div(extents_[term.axis], term.later_blocks);
      stored_elements_ *= term.extent;
    }
    // An offset is a sum with one addend for each axis.
    offsets_ = {spec_.strides ? spec_.strides->offset : 0};
    for (size_t axis = 0; axis < rank; ++axis) {
      std::vector<int64_t> addends(extents_[axis]);
      for (int64_t index = 0; index < extents_[axis]; ++index) {
        if (spec_.strides) {
          if (index > 0)
            addends[index] = index * spec_.strides->bytes[axis + spec_.shape.rank() - rank];
          continue;
        }
        for (const Term& term : terms_) {
          addends[index] *= term.extent;
          if (term.axis == axis) addends[index] += index / term.later_blocks % term.extent;
        }
      }
      std::vector<int64_t> sums(offsets_.size() * addends.size());
      for (int64_t* sum = sums.data(); const int64_t offset : offsets_) {
        for (const int64_t addend : addends) *sum++ = offset + addend;
      }
      offsets_ = std::move(sums);
    }
  }

  void compute_tile_offsets() {
    Shape shape = spec_.shape.with_rank(spec_.layout.axes().size());
    if (shape.rank() == 4) shape = {shape[0], 1, shape[1], shape[2], shape[3]};
    const auto [td, th, tw, tc] = spec_.layout.tile();
    offsets_.resize(shape.elements());
    planes_.resize(shape.elements());
    const Shape tiles{shape[0], ceil_div(shape[4], tc), ceil_div(shape[1], td),
                      ceil_div(shape[2], th), ceil_div(shape[3], tw)};
    for (const Index& tile : IndexEnumerator(tiles)) {
      const Index origin{tile[0], tile[2] * td, tile[3] * th, tile[4] * tw, tile[1] * tc};
      const int64_t d = std::min(td, shape[1] - origin[1]);
      const int64_t h = std::min(th, shape[2] - origin[2]);
      const int64_t w = std::min(tw, shape[3] - origin[3]);
      const int64_t c = std::min(tc, shape[4] - origin[4]);
      const Layout::Kind kind = spec_.layout.kind();
      const int64_t stored = kind == Layout::Kind::mla ? c : round_up(c, 16);
      const int64_t start = mla_bytes();
      mla_padding_.resize(start + round_up(d * h * w * stored * size_, 16));
      for (const Index& at : IndexEnumerator({d, h, w, stored})) {
        const int64_t p = (at[0] * h + at[1]) * w + at[2];
        const int64_t k = at[3];
        const bool by_blocks = kind == Layout::Kind::mla_cblock;
        const int64_t plane = by_blocks ? 16 : stored;
        const int64_t offset = start + (by_blocks ? (k / 16 * d * h * w + p) * 16 * size_ + k % 16
                                                  : p * stored * size_ + k);
        int64_t i = origin[0];
        for (size_t axis = 1; axis < 5; ++axis) i = i * shape[axis] + origin[axis] + at[axis - 1];
        if (k >= c) {
          for (int b = 0; b < size_; ++b) mla_padding_[offset + b * plane] = {b, i - origin[4] - k};
          continue;
        }
        offsets_[i] = offset;
        planes_[i] = plane;
      }
    }
  }

  TensorSpec spec_;
  int64_t size_;
  std::vector<int64_t> extents_;
  std::vector<Term> terms_;
  int64_t stored_elements_ = 1;
  std::vector<int64_t> offsets_;
  std::vector<int64_t> planes_;
  std::vector<std::optional<PaddingByte>> mla_padding_;
};

template <typename Address>
uint64_t read_bits(std::span<const std::byte> bytes, int bits, const Address& address_of_bit) {
  const int step = bits % 8 == 0 ? 8 : 1;
  uint64_t code = 0;
  for (int bit = 0; bit < bits; bit += step) {
    const int64_t at = address_of_bit(bit);
    code |= (std::to_integer<uint64_t>(bytes[at / 8]) >> at % 8) % (1U << step) << bit;
  }
  return code;
}

template <typename Address>
void write_bits(std::span<std::byte> bytes, int bits, uint64_t code,
                const Address& address_of_bit) {
  const int step = bits % 8 == 0 ? 8 : 1;
  const unsigned mask = (1U << step) - 1;
  for (int bit = 0; bit < bits; bit += step) {
    const int64_t at = address_of_bit(bit);
    bytes[at / 8] &= static_cast<std::byte>(~(mask << at % 8));
    bytes[at / 8] |= static_cast<std::byte>((code >> bit & mask) << at % 8);
  }
}

inline size_t get_channel(const TensorSpec& spec, int64_t i) {
  if (!spec.quantization.per_channel()) return 0;
  for (size_t axis = spec.shape.rank() - 1; axis > spec.quantization.axis; --axis) {
    i /= spec.shape[axis];
  }
  return i % spec.shape[spec.quantization.axis];
}

/// The stored code of each element, in row-major order.
inline std::vector<uint64_t> read_codes(const TensorSpec& spec, std::span<const std::byte> bytes) {
  const Addresses addresses(spec);
  std::vector<uint64_t> codes(spec.shape.elements());
  for (int64_t i = 0; i < std::ssize(codes); ++i) {
    codes[i] = read_bits(bytes, type_info(spec.type).bits,
                         [&](int bit) { return addresses.bit_address(i, bit); });
  }
  return codes;
}

/// The real value of each element, in row-major order. Dequantising is in float32.
inline std::vector<double> read_values(const TensorSpec& spec, std::span<const std::byte> bytes) {
  const TypeInfo& info = type_info(spec.type);
  const Addresses addresses(spec);
  std::vector<double> values;
  for (const uint64_t code : read_codes(spec, bytes)) {
    const int64_t i = std::ssize(values);
    double value = decode(code, spec.type);
    if (info.is_block_scaled()) {
      const int64_t scales = addresses.stored_elements() * info.bits / 8;
      const int scale = std::to_integer<int>(bytes[scales + addresses.position(i) / 32]);
      value = scale == 0xFF ? NAN : static_cast<float>(std::ldexp(value, scale - 127));
    } else if (info.takes_scale()) {
      const size_t channel = get_channel(spec, i);
      value = static_cast<float>(value - spec.quantization.zero_point(channel)) *
              spec.quantization.scale(channel);
    }
    values.push_back(value);
  }
  return values;
}

struct WriteOptions {
  std::vector<float> multipliers = {};
  Rounding rounding = Rounding::even;
  ScaleRule scale_rule = ScaleRule::floor;
  double pad_value = 0;

  uint64_t get_code(double value, const TensorSpec& spec, size_t channel) const {
    if (!type_info(spec.type).takes_scale()) return encode(value, spec.type);
    const auto real = static_cast<float>(value);
    const float scaled = multipliers.empty() ? real / spec.quantization.scale(channel)
                                             : real * multipliers[channel % multipliers.size()];
    if (spec.type == Type::float4e2m1 && spec.quantization.has_scale() && scaled == 0) return 0;
    return encode(scaled, spec.type, spec.quantization.zero_point(channel), rounding);
  }
};

/// A tensor that holds `codes`, with its padding. Not for block-scaled types.
inline std::vector<std::byte> write_codes(const TensorSpec& spec, std::span<const uint64_t> codes,
                                          const WriteOptions& write_options = {}) {
  const int bits = type_info(spec.type).bits;
  const Addresses addresses(spec);
  std::vector<std::byte> bytes;
  if (spec.layout.is_mla()) {
    for (const auto& spare : addresses.mla_padding()) {
      const uint64_t pad = spare ? write_options.get_code(write_options.pad_value, spec,
                                                          get_channel(spec, spare->element))
                                 : 0;
      bytes.push_back(static_cast<std::byte>(spare ? pad >> 8 * spare->byte : 0));
    }
  } else {
    bytes.resize(ceil_div(addresses.stored_elements() * bits, 8));
    const bool per_channel = spec.quantization.per_channel();
    for (int64_t at = 0; at < addresses.stored_elements(); ++at) {
      int64_t channel = per_channel ? addresses.channel_at(at) : 0;
      if (per_channel && channel >= spec.shape[spec.quantization.axis]) channel = 0;
      write_bits(bytes, bits, write_options.get_code(write_options.pad_value, spec, channel),
                 [&](int bit) { return at * bits + bit; });
    }
  }
  for (int64_t i = 0; i < std::ssize(codes); ++i) {
    write_bits(bytes, bits, codes[i], [&](int bit) { return addresses.bit_address(i, bit); });
  }
  return bytes;
}

/// A tensor that holds the real `values`, which are in row-major order.
inline std::vector<std::byte> write_values(const TensorSpec& spec, std::span<const double> values,
                                           const WriteOptions& write_options = {}) {
  const TypeInfo& info = type_info(spec.type);
  if (!info.is_block_scaled()) {
    std::vector<uint64_t> codes;
    for (const double value : values) {
      codes.push_back(write_options.get_code(value, spec, get_channel(spec, std::ssize(codes))));
    }
    return write_codes(spec, codes, write_options);
  }
  const Addresses addresses(spec);
  std::vector<double> stored(addresses.stored_elements(),
                             static_cast<float>(write_options.pad_value));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    stored[addresses.position(i)] = static_cast<float>(values[i]);
  }
  std::vector<std::byte> bytes(stored.size() * info.bits / 8);
  for (int64_t first = 0; first < std::ssize(stored); first += 32) {
    const int scale =
        block_scale(std::span(stored).subspan(first, 32), spec.type, write_options.scale_rule);
    bytes.push_back(static_cast<std::byte>(scale));
    for (int64_t at = first; at < first + 32; ++at) {
      const double scaled = std::ldexp(stored[at], scale == 0xFF ? 0 : 127 - scale);
      write_bits(bytes, info.bits, encode(scaled, spec.type),
                 [&](int bit) { return at * info.bits + bit; });
    }
  }
  return bytes;
}

/// Output axis i is input axis `axes[i]`.
template <typename T>
std::vector<T> transposed(const std::vector<T>& values, const Shape& shape,
                          std::span<const int64_t> axes) {
  std::vector<int64_t> extents;
  for (const int64_t axis : axes) extents.push_back(shape[axis]);
  std::vector<T> result;
  for (const Index& index : IndexEnumerator(Shape(extents))) {
    Index source{};
    for (size_t i = 0; i < axes.size(); ++i) source[axes[i]] = index[i];
    int64_t at = 0;
    for (size_t axis = 0; axis < shape.rank(); ++axis) at = at * shape[axis] + source[axis];
    result.push_back(values[at]);
  }
  return result;
}

}  // namespace tessera::reference
