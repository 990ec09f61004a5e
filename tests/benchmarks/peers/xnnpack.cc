#include <xnnpack.h>

#include <memory>

#include "peer.h"

namespace tessera::bench {
namespace {

class XnnPack : public Peer {
 public:
  XnnPack() { xnn_initialize(nullptr); }

  std::string name() const override { return "XNNPACK"; }

  Alternatives convert(const LoopNest& loop_nest) const override {
    const Matrices all = make_matrices(loop_nest);
    if (!all.has_whole_rows()) return {};
    const size_t length = all.columns.extent;
    const LoopNest::Loop rows = all.rows;
    const auto is = [&](Type from, Type to) {
      return loop_nest.from_type == from && loop_nest.to_type == to;
    };
    xnn_operator_t op = nullptr;
    if (is(Type::float32, Type::int8)) {
      xnn_create_convert_nc_f32_qs8(length, rows.from, rows.to, 1 / loop_nest.scale,
                                    loop_nest.to_zero, -128, 127, 0, &op);
      return bind(all, op, xnn_setup_convert_nc_f32_qs8);
    }
    if (is(Type::int8, Type::float32)) {
      xnn_create_convert_nc_qs8_f32(length, rows.from, rows.to, loop_nest.scale,
                                    loop_nest.from_zero, 0, &op);
      return bind(all, op, xnn_setup_convert_nc_qs8_f32);
    }
    if (is(Type::uint8, Type::float32)) {
      xnn_create_convert_nc_qu8_f32(length, rows.from, rows.to, loop_nest.scale,
                                    loop_nest.from_zero, 0, &op);
      return bind(all, op, xnn_setup_convert_nc_qu8_f32);
    }
    if (is(Type::float32, Type::float16)) {
      xnn_create_convert_nc_f32_f16(length, rows.from, rows.to, 0, &op);
      return bind(all, op, xnn_setup_convert_nc_f32_f16);
    }
    if (is(Type::float16, Type::float32)) {
      xnn_create_convert_nc_f16_f32(length, rows.from, rows.to, 0, &op);
      return bind(all, op, xnn_setup_convert_nc_f16_f32);
    }
    return {};
  }

 private:
  template <typename From, typename To>
  static Alternatives bind(const Matrices& all, xnn_operator_t created,
                           xnn_status (*setup)(xnn_operator_t, size_t, const From*, To*,
                                               pthreadpool_t)) {
    if (created == nullptr) return {};
    return {[=, op = std::shared_ptr<xnn_operator>(created, xnn_delete_operator)] {
      for (const auto& [from, to] : all.starts) {
        setup(op.get(), all.rows.extent, reinterpret_cast<const From*>(from),
              reinterpret_cast<To*>(to), nullptr);
        xnn_run_operator(op.get(), nullptr);
      }
    }};
  }
};

}  // namespace
}  // namespace tessera::bench

const tessera::bench::Peer* tessera_peer() {
  static const tessera::bench::XnnPack peer;
  return &peer;
}
