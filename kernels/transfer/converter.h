#pragma once

#include <cfenv>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tessera/simd/convert/microkernels.h"
#include "tessera/tensor/spec.h"
#include "tessera/transfer/strided_copy.h"

namespace tessera::transfer {

/// How real values become stored ones, besides the type and quantisation of a TensorSpec.
struct Encoding {
  /// If there are any, values are multiplied by these rather than divided by the scales.
  std::vector<float> multipliers = {};
  Rounding rounding = Rounding::even;
  ScaleRule scale_rule = ScaleRule::floor;
};

/// Rounds to nearest and keeps subnormals while it lives, whatever the thread's other users chose.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() noexcept {
#ifdef __x86_64__
    // Here fesetmode() is slow even if it changes nothing. MXCSR's low 6 bits are status flags.
    if ((__builtin_ia32_stmxcsr() & ~0x3FU) == 0x1F80) return;
#endif
    fegetmode(&saved_.emplace());
    fesetmode(FE_DFL_MODE);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() {
    if (saved_) fesetmode(&*saved_);
  }

 private:
  std::optional<femode_t> saved_;
};

/// One conversion of contiguous runs of numbers. The full chain is unpack, decode to float32,
/// encode and pack; between them, codes narrower than a byte take a byte each.
class Converter {
 public:
  /// In elements.
  static constexpr int64_t max_run_length = 1 << 15;

  struct Run : simd::Runs {
    /// Of the first element, in the stored order of the tensor that the Converter was made for.
    int64_t index = 0;
  };

  /// Where the tensors start. Packed codes and block scales are found from these and the index.
  struct Tensors {
    const std::byte* input;
    std::byte* output;
  };

  static Converter make_unpacker(const TensorSpec& input, const HardwareConfig& hardware);
  static Converter make_packer(const TensorSpec& output, const HardwareConfig& hardware);
  /// `channel_run` is how many consecutive indices share a channel.
  static Converter make_decoder(const TensorSpec& input, int64_t channel_run, bool is_rounded_again,
                                const HardwareConfig& hardware);
  static Converter make_encoder(const TensorSpec& output, int64_t channel_run,
                                const Encoding& encoding, const HardwareConfig& hardware);
  static Converter make_sign_flipper(const HardwareConfig& hardware);

  int64_t get_source_size() const noexcept { return source_size_; }
  int64_t get_destination_size() const noexcept { return destination_size_; }
  /// If so, it takes one row at a time, and that row's indices must be consecutive.
  bool uses_index() const noexcept { return run_ != &Converter::run_uniform; }
  /// Whether runs of `count` are quicker converted where they are than gathered first.
  bool is_efficient_for(int64_t count, const HardwareConfig& hardware) const noexcept;
  /// Whether it can convert a run of `count` whose source is in channel blocks.
  bool can_gather(int64_t count) const noexcept;
  /// The same decoder for another kind of channel blocks, or null if it has no such microkernel.
  std::shared_ptr<const Converter> with_channel_block_mode(simd::ChannelBlockMode mode) const;

  void run(const Run& run, const Tensors& tensors) const noexcept { (this->*run_)(run, tensors); }

 private:
  using Runner = void (Converter::*)(const Run&, const Tensors&) const noexcept;

  Converter(const TypeInfo& type, Runner runner, const HardwareConfig& hardware);
  void set_channels(const TensorSpec& spec, std::span<const float> factors);
  void avoid_division(const HardwareConfig& hardware);
  void expand_channels(int64_t channel_run);

  void convert(const simd::QuantizationTable& factors, const simd::Runs& runs) const noexcept;
  simd::QuantizationTable get_table(int64_t position) const noexcept;
  void run_uniform(const Run& run, const Tensors& tensors) const noexcept;
  void run_channels(const Run& run, const Tensors& tensors) const noexcept;
  void run_decode_blocks(const Run& run, const Tensors& tensors) const noexcept;
  void run_encode_blocks(const Run& run, const Tensors& tensors) const noexcept;
  void run_unpack(const Run& run, const Tensors& tensors) const noexcept;
  void run_pack(const Run& run, const Tensors& tensors) const noexcept;

  Runner run_;
  simd::ConvertMicrokernels kernels_;
  simd::NumberFormat format_;
  simd::ConvertMicrokernel kernel_;
  int64_t source_size_ = 1;
  int64_t destination_size_ = 1;

  /// One for each channel, or for each index of a few periods.
  std::vector<float> factors_{1};
  std::vector<float> corrections_{0};
  std::vector<int32_t> zero_points_{0};
  int64_t channel_run_ = 1;
  int64_t period_ = 1;

  ScaleRule scale_rule_ = ScaleRule::floor;
  /// The bytes of a packed tensor before its block scales.
  int64_t code_bytes_ = 0;
  /// The index after the last element, if that leaves half a byte.
  int64_t odd_end_ = -1;
};

/// The stored form of one real value in each channel of `spec`, or in all if they share one
/// quantisation. A block-scaled type gives the float32 that its encoder reads.
std::vector<ElementBytes> encode_constant(double value, const TensorSpec& spec,
                                          const Encoding& encoding, const HardwareConfig& hardware);

}  // namespace tessera::transfer
