#include "tessera/tensor/view.h"

#include <new>

#include "tessera/tensor/error.h"

namespace tessera {

template <typename Byte>
BasicTensorView<Byte>::BasicTensorView(const TensorSpec& spec, std::span<Byte> memory)
    : BasicTensorView(spec, spec.requirements().bytes, memory) {}

template <typename Byte>
BasicTensorView<Byte>::BasicTensorView(const TensorSpec& spec, size_t required_bytes,
                                       std::span<Byte> memory)
    : spec_(&spec), memory_(memory) {
  if (memory.size() < required_bytes)
    throw_error(spec, " takes ", required_bytes, " bytes, but has ", memory.size());
}

template <typename Byte>
void BasicTensorView<Byte>::check_values(TypeInfo::Kind kind, int size, int mantissa_bits) const {
  const TypeInfo& type = type_info(spec_->type);
  if (!type.is_whole_bytes() || type.kind != kind || type.bits != 8 * size ||
      type.mantissa_bits != mantissa_bits) {
    throw_error("get_values: the C++ type is not that of ", *spec_);
  }
  if (!spec_->layout.is_dense() || spec_->strides)
    throw_error("get_values: ", *spec_, " is tiled or has strides");
  if (reinterpret_cast<uintptr_t>(data()) % size != 0)
    throw_error("get_values: the memory of ", *spec_, " is not aligned to ", size, " bytes");
}

template class BasicTensorView<std::byte>;
template class BasicTensorView<const std::byte>;

Memory::Memory(TensorRequirements requirements) : size_(requirements.bytes) {
  if (size_ == 0) return;
  const size_t alignment = requirements.alignment;
  data_.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, round_up(size_, alignment))));
  if (!data_) throw std::bad_alloc();
}

}  // namespace tessera
