#include <oneapi/dnnl/dnnl.hpp>

#include "peer.h"

namespace tessera::bench {
namespace {

using DataType = dnnl::memory::data_type;

DataType data_type(Type type) {
  if (type == Type::uint8) return DataType::u8;
  if (type == Type::int8) return DataType::s8;
  if (type == Type::float16) return DataType::f16;
  if (type == Type::bfloat16) return DataType::bf16;
  return type == Type::float32 ? DataType::f32 : DataType::undef;
}

class OneDnn : public Peer {
 public:
  std::string name() const override { return text::concat("oneDNN ", DNNL_VERSION_MAJOR); }

  Alternatives convert(const LoopNest& loop_nest) const override try {
    dnnl::memory::dims extents;
    dnnl::memory::dims from_strides;
    dnnl::memory::dims to_strides;
    for (const auto& [extent, from, to] : loop_nest.loops) {
      extents.push_back(extent);
      from_strides.push_back(from);
      to_strides.push_back(to);
    }
    const dnnl::memory from({extents, data_type(loop_nest.from_type), from_strides}, engine_,
                            loop_nest.from);
    const dnnl::memory to({extents, data_type(loop_nest.to_type), to_strides}, engine_,
                          loop_nest.to);
    std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_SRC, from}, {DNNL_ARG_DST, to}};
    dnnl::primitive_attr attributes;
#if DNNL_VERSION_MAJOR >= 3
    if (loop_nest.scale != 1) {
      attributes.set_scales_mask(DNNL_ARG_SRC, 0);
      arguments[DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC] = scalar(loop_nest.scale, DataType::f32);
    }
#else
    if (loop_nest.scale != 1) attributes.set_output_scales(0, {loop_nest.scale});
#endif
    for (const auto& [side, zero] :
         {std::pair{DNNL_ARG_SRC, loop_nest.from_zero}, {DNNL_ARG_DST, loop_nest.to_zero}}) {
      if (zero == 0) continue;
#if DNNL_VERSION_MAJOR >= 3
      attributes.set_zero_points_mask(side, 0);
#else
      attributes.set_zero_points(side, 0, {DNNL_RUNTIME_S32_VAL});
#endif
      arguments[DNNL_ARG_ATTR_ZERO_POINTS | side] = scalar(zero, DataType::s32);
    }
    return {[this, arguments, reorder = dnnl::reorder(from, to, attributes)] {
      reorder.execute(stream_, arguments);
    }};
  } catch (const dnnl::error&) {
    // It has no such reorder.
    return {};
  }

 private:
  template <typename T>
  dnnl::memory scalar(T value, DataType type) const {
    dnnl::memory memory({{1}, type, dnnl::memory::format_tag::x}, engine_);
    *static_cast<T*>(memory.get_data_handle()) = value;
    return memory;
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
};

}  // namespace
}  // namespace tessera::bench

const tessera::bench::Peer* tessera_peer() {
  static const tessera::bench::OneDnn peer;
  return &peer;
}
