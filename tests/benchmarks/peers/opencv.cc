#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "peer.h"

namespace tessera::bench {
namespace {

/// Negative for a type that OpenCV lacks.
int depth_of(Type type) {
  if (type == Type::uint8) return CV_8U;
  if (type == Type::int8) return CV_8S;
  if (type == Type::int16) return CV_16S;
  if (type == Type::float16) return CV_16F;
#if CV_VERSION_MAJOR >= 5
  if (type == Type::bfloat16) return CV_16BF;
#endif
  return type == Type::float32 ? CV_32F : -1;
}

cv::Mat matrix(std::byte* data, int64_t rows, int64_t columns, int type, int64_t stride) {
  const size_t step = rows == 1 ? 0 : stride * CV_ELEM_SIZE1(type);
  return {static_cast<int>(rows), static_cast<int>(columns), type, data, step};
}

cv::Mat plane_of(const Image& image, int plane = 0) {
  const int channels = image.format == "RGB"                                              ? 3
                       : image.format == "YUY2" || (image.format == "NV12" && plane == 1) ? 2
                                                                                          : 1;
  const int shift = plane > 0;
  return {image.height >> shift, image.width >> shift, CV_8UC(channels), image.planes[plane],
          static_cast<size_t>(image.strides[plane])};
}

/// `call(from, to)` for each of the matrices.
template <typename Call>
Work for_each(const Matrices& matrices, Call call) {
  return [starts = matrices.starts, call] {
    for (const auto& [from, to] : starts) call(from, to);
  };
}

void add_moves(const LoopNest& loop_nest, const Matrices& all, Alternatives& ways) {
  const LoopNest::Loop rows = all.rows;
  const LoopNest::Loop columns = all.columns;
  const int size = loop_nest.from_bytes();
  const int depth = size == 1 ? CV_8U : size == 2 ? CV_16U : CV_32S;
  const auto planes = [=](std::byte* first, int64_t count, int64_t length, int64_t stride) {
    std::array<cv::Mat, 4> mats;
    for (int64_t at = 0; at < count; ++at) {
      mats[at] = matrix(first + at * stride * size, 1, length, depth, 0);
    }
    return mats;
  };
  if (all.has_whole_rows()) {
    ways.push_back(for_each(all, [=](std::byte* from, std::byte* to) {
      matrix(from, rows.extent, columns.extent, depth, rows.from)
          .copyTo(matrix(to, rows.extent, columns.extent, depth, rows.to));
    }));
  }
  if (all.has_whole_rows() && columns.extent <= 4 && std::max(rows.from, rows.to) <= 64) {
    ways.push_back(for_each(all, [=](std::byte* from, std::byte* to) {
      constexpr std::array pairs{0, 0, 1, 1, 2, 2, 3, 3};
      const cv::Mat source = matrix(from, 1, rows.extent, CV_MAKETYPE(depth, rows.from), 0);
      cv::Mat target = matrix(to, 1, rows.extent, CV_MAKETYPE(depth, rows.to), 0);
      cv::mixChannels(&source, 1, &target, 1, pairs.data(), columns.extent);
    }));
  }
  if (!all.is_transpose()) return;
  ways.push_back(for_each(all, [=](std::byte* from, std::byte* to) {
    cv::transpose(matrix(from, columns.extent, rows.extent, depth, columns.from),
                  matrix(to, rows.extent, columns.extent, depth, rows.to));
  }));
  if (rows.extent <= 4 && columns.from == rows.extent) {
    ways.push_back(for_each(all, [=](std::byte* from, std::byte* to) {
      cv::split(matrix(from, 1, columns.extent, CV_MAKETYPE(depth, rows.extent), 0),
                planes(to, rows.extent, columns.extent, rows.to).data());
    }));
  }
  if (columns.extent <= 4 && rows.to == columns.extent) {
    ways.push_back(for_each(all, [=](std::byte* from, std::byte* to) {
      cv::merge(planes(from, columns.extent, rows.extent, columns.from).data(), columns.extent,
                matrix(to, 1, rows.extent, CV_MAKETYPE(depth, columns.extent), 0));
    }));
  }
}

class OpenCv : public Peer {
 public:
  OpenCv() { cv::setNumThreads(0); }

  std::string name() const override { return "OpenCV " CVAUX_STR(CV_VERSION_MAJOR); }

  Alternatives convert(const LoopNest& loop_nest) const override {
    const Matrices all = make_matrices(loop_nest);
    const int from_depth = depth_of(loop_nest.from_type);
    const int to_depth = depth_of(loop_nest.to_type);
    Alternatives ways;
    if (loop_nest.is_move()) {
      add_moves(loop_nest, all, ways);
    } else if (all.has_whole_rows() && from_depth >= 0 && to_depth >= 0) {
      const double scale = loop_nest.scale;
      const double shift = loop_nest.to_zero - loop_nest.from_zero * scale;
      ways.push_back(for_each(all, [=, rows = all.rows, length = all.columns.extent](
                                       std::byte* from, std::byte* to) {
        matrix(from, rows.extent, length, from_depth, rows.from)
            .convertTo(matrix(to, rows.extent, length, to_depth, rows.to), to_depth, scale, shift);
      }));
    }
    return ways;
  }

  Alternatives resize(const Image& from, const Image& to,
                      ops::preproc::Interpolation interpolation) const override {
    if (from.format == "YUY2" || from.format.starts_with("rggb")) return {};
    // OpenCV has no antialiased bilinear or bicubic filter; its users take INTER_AREA.
    constexpr std::array methods{cv::INTER_LINEAR, cv::INTER_NEAREST_EXACT, cv::INTER_AREA,
                                 cv::INTER_CUBIC,  cv::INTER_AREA,          cv::INTER_AREA};
    return {[=, method = methods[static_cast<size_t>(interpolation)]] {
      for (int plane = 0; plane < (from.format == "I420"   ? 3
                                   : from.format == "NV12" ? 2
                                                           : 1);
           ++plane) {
        const cv::Mat target = plane_of(to, plane);
        cv::resize(plane_of(from, plane), target, target.size(), 0, 0, method);
      }
    }};
  }

  Alternatives recolor(const Image& from, const Image& to) const override {
    if (to.format != "RGB" || from.format == "I420") return {};
    if (from.format == "NV12") {
      return {[=] {
        cv::cvtColorTwoPlane(plane_of(from), plane_of(from, 1), plane_of(to),
                             cv::COLOR_YUV2RGB_NV12);
      }};
    }
    // OpenCV names a Bayer pattern by its second row and column.
    if (from.format == "rggb")
      return {[=] { cv::cvtColor(plane_of(from), plane_of(to), cv::COLOR_BayerBG2RGB); }};
    if (from.format == "rggb12le") {
      return {[=, bytes = cv::Mat(from.height, from.width, CV_8U)] {
        cv::Mat(from.height, from.width, CV_16U, from.planes[0], from.strides[0])
            .convertTo(bytes, CV_8U, 255.0 / 4095);
        cv::cvtColor(bytes, plane_of(to), cv::COLOR_BayerBG2RGB);
      }};
    }
    const int code = from.format == "YUY2" ? cv::COLOR_YUV2RGB_YUY2 : cv::COLOR_GRAY2RGB;
    return {[=] { cv::cvtColor(plane_of(from), plane_of(to), code); }};
  }

  Alternatives histogram(const Image& image, int32_t* counts) const override {
    return {[=, reals = cv::Mat()]() mutable {
      const cv::Mat pixels = plane_of(image);
      const int bins = 256;
      const std::array<float, 2> range{0, 256};
      const float* ranges = range.data();
      for (int channel = 0; channel < (image.format == "RGB" ? 3 : 1); ++channel) {
        cv::calcHist(&pixels, 1, &channel, cv::noArray(), reals, 1, &bins, &ranges);
        std::copy_n(reals.ptr<float>(), bins, counts + channel * bins);
      }
    }};
  }
};

}  // namespace
}  // namespace tessera::bench

const tessera::bench::Peer* tessera_peer() {
  static const tessera::bench::OpenCv peer;
  return &peer;
}
