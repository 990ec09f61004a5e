#include <libyuv.h>

#include "peer.h"

namespace tessera::bench {
namespace {

using ops::preproc::Interpolation;

class LibYuv : public Peer {
 public:
  std::string name() const override { return "libyuv"; }

  Alternatives convert(const LoopNest& loop_nest) const override {
    if (loop_nest.from_bytes() != 1) return {};
    const Matrices all = make_matrices(loop_nest);
    const LoopNest::Loop rows = all.rows;
    const LoopNest::Loop columns = all.columns;
    Alternatives ways;
    const auto add = [&](auto call) {
      ways.push_back([starts = all.starts, call] {
        for (const auto& [from, to] : starts) {
          call(reinterpret_cast<const uint8_t*>(from), reinterpret_cast<uint8_t*>(to));
        }
      });
    };
    if (loop_nest.is_move() && all.is_transpose()) {
      add([=](const uint8_t* from, uint8_t* to) {
        libyuv::TransposePlane(from, columns.from, to, rows.to, rows.extent, columns.extent);
      });
      if (rows.extent == 3 && columns.from == 3) {
        add([=](const uint8_t* from, uint8_t* to) {
          libyuv::SplitRGBPlane(from, 0, to, 0, to + rows.to, 0, to + 2 * rows.to, 0,
                                columns.extent, 1);
        });
      }
    }
    // A call for each pixel is not a realistic use of libyuv.
    if (!all.has_whole_rows() || columns.extent < 8) return ways;
    if (loop_nest.is_move()) {
      add([=](const uint8_t* from, uint8_t* to) {
        libyuv::CopyPlane(from, rows.from, to, rows.to, columns.extent, rows.extent);
      });
    } else if (loop_nest.from_type == Type::uint8 && loop_nest.to_type == Type::float32 &&
               rows.extent == 1) {
      add([=, scale = loop_nest.scale](const uint8_t* from, uint8_t* to) {
        libyuv::ByteToFloat(from, reinterpret_cast<float*>(to), scale, columns.extent);
      });
    } else if (loop_nest.to_type == Type::int8 && loop_nest.scale == 1 &&
               loop_nest.to_zero == -128) {
      // libyuv has no signed bytes, so its users add this loop.
      add([=](const uint8_t* from, uint8_t* to) {
        const int64_t length = columns.extent;
        for (int64_t row = 0; row < rows.extent; ++row, from += rows.from, to += rows.to) {
          for (int64_t at = 0; at < length; ++at) to[at] = from[at] ^ 0x80;
        }
      });
    }
    return ways;
  }

  Alternatives resize(const Image& from, const Image& to,
                      Interpolation interpolation) const override {
    if (interpolation > Interpolation::area) return {};
    constexpr std::array filters{libyuv::kFilterBilinear, libyuv::kFilterNone, libyuv::kFilterBox};
    const libyuv::FilterMode filter = filters[static_cast<size_t>(interpolation)];
    if (from.format == "GRAY8") {
      return {[=] {
        libyuv::ScalePlane(from.planes[0], from.strides[0], from.width, from.height, to.planes[0],
                           to.strides[0], to.width, to.height, filter);
      }};
    }
    if (from.format == "I420") {
      return {[=] {
        libyuv::I420Scale(from.planes[0], from.strides[0], from.planes[1], from.strides[1],
                          from.planes[2], from.strides[2], from.width, from.height, to.planes[0],
                          to.strides[0], to.planes[1], to.strides[1], to.planes[2], to.strides[2],
                          to.width, to.height, filter);
      }};
    }
    if (from.format != "NV12") return {};
    return {[=] {
      libyuv::NV12Scale(from.planes[0], from.strides[0], from.planes[1], from.strides[1],
                        from.width, from.height, to.planes[0], to.strides[0], to.planes[1],
                        to.strides[1], to.width, to.height, filter);
    }};
  }

  /// libyuv rotates NV12 only into I420.
  Alternatives rotate(const Image& from, const Image& to, int degrees) const override {
    if (from.format != "NV12" || to.format != "I420") return {};
    return {[=] {
      libyuv::NV12ToI420Rotate(from.planes[0], from.strides[0], from.planes[1], from.strides[1],
                               to.planes[0], to.strides[0], to.planes[1], to.strides[1],
                               to.planes[2], to.strides[2], from.width, from.height,
                               static_cast<libyuv::RotationMode>(degrees));
    }};
  }

  Alternatives recolor(const Image& from, const Image& to) const override {
    if (from.format == "I420" && to.format == "RGB") {
      return {[=] {
        libyuv::I420ToRAW(from.planes[0], from.strides[0], from.planes[1], from.strides[1],
                          from.planes[2], from.strides[2], to.planes[0], to.strides[0], to.width,
                          to.height);
      }};
    }
    if (from.format == "NV12" && to.format == "RGB") {
      return {[=] {
        libyuv::NV12ToRAW(from.planes[0], from.strides[0], from.planes[1], from.strides[1],
                          to.planes[0], to.strides[0], to.width, to.height);
      }};
    }
    if (from.format != "YUY2" || to.format != "NV12") return {};
    return {[=] {
      libyuv::YUY2ToNV12(from.planes[0], from.strides[0], to.planes[0], to.strides[0], to.planes[1],
                         to.strides[1], to.width, to.height);
    }};
  }
};

}  // namespace
}  // namespace tessera::bench

const tessera::bench::Peer* tessera_peer() {
  static const tessera::bench::LibYuv peer;
  return &peer;
}
