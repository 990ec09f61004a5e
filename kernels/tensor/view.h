#pragma once

#include <cstddef>
#include <cstdlib>
#include <limits>
#include <memory>
#include <span>

#include "tessera/tensor/spec.h"

namespace tessera {

namespace ops {
class PlanBase;
}

/// A tensor in memory that someone else owns. `spec` must outlive it.
template <typename Byte>
class TESSERA_API BasicTensorView {
 public:
  /// Throws an Error if `memory` is too short for `spec`.
  BasicTensorView(const TensorSpec& spec, std::span<Byte> memory);
  BasicTensorView(const TensorSpec&&, std::span<Byte>) = delete;
  /// A writable view is also a read-only one.
  template <std::same_as<std::byte> Writable>
  BasicTensorView(const BasicTensorView<Writable>& other) noexcept
      : spec_(&other.spec()), memory_(other.bytes()) {}

  const TensorSpec& spec() const noexcept { return *spec_; }
  std::span<Byte> bytes() const noexcept { return memory_; }
  Byte* data() const noexcept { return memory_.data(); }

  /// The elements in row-major order. Throws an Error unless the tensor is dense, has no strides,
  /// has the type `T`, and is aligned for it.
  template <typename T, typename Element = std::conditional_t<std::is_const_v<Byte>, const T, T>>
    requires std::is_arithmetic_v<T>
  std::span<Element> get_values() const {
    using Limits = std::numeric_limits<T>;
    using enum TypeInfo::Kind;
    check_values(!Limits::is_integer ? floating
                 : Limits::is_signed ? signed_integer
                                     : unsigned_integer,
                 sizeof(T), Limits::is_integer ? 0 : Limits::digits - 1);
    return {reinterpret_cast<Element*>(data()), static_cast<size_t>(spec_->shape.elements())};
  }

 private:
  friend class ops::PlanBase;

  BasicTensorView(const TensorSpec& spec, size_t required_bytes, std::span<Byte> memory);
  void check_values(TypeInfo::Kind kind, int size, int mantissa_bits) const;

  const TensorSpec* spec_;
  std::span<Byte> memory_;
};

using TensorView = BasicTensorView<std::byte>;
using ConstTensorView = BasicTensorView<const std::byte>;

/// Aligned, uninitialised memory, such as a Plan's workspace.
class TESSERA_API Memory {
 public:
  Memory() = default;
  explicit Memory(TensorRequirements requirements);

  std::span<std::byte> bytes() const noexcept { return {data_.get(), size_}; }

 private:
  struct Free {
    void operator()(std::byte* data) const noexcept { std::free(data); }
  };
  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
};

/// A tensor that owns its memory, which starts uninitialised. Its views stay valid when it is
/// moved.
class Tensor {
 public:
  explicit Tensor(TensorSpec spec)
      : spec_(std::make_unique<TensorSpec>(std::move(spec))), memory_(spec_->requirements()) {}

  const TensorSpec& spec() const noexcept { return *spec_; }
  TensorView view() { return {*spec_, memory_.bytes()}; }
  ConstTensorView view() const { return {*spec_, memory_.bytes()}; }

 private:
  std::unique_ptr<const TensorSpec> spec_;
  Memory memory_;
};

}  // namespace tessera
