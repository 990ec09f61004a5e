// Video frames, described without GStreamer.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "tessera/tensor/spec.h"

namespace tessera {

struct TESSERA_API PixelFormat {
  enum class Model : uint8_t { gray, rgb, yuv, bayer };

  /// Sample x of a row is at byte `offset + x * step` of that row of `plane`.
  struct Component {
    int plane = 0;
    int offset = 0;
    int step = 0;
    /// log2 of the subsampling.
    int x_shift = 0;
    int y_shift = 0;
    /// A Bayer component is in every second row of the plane, from this one.
    int first_row = 0;
  };

  /// As GStreamer spells it.
  std::string_view name;
  Model model;
  /// Y; or R, G, B; or Y, U, V; or for Bayer, R, the G of even rows, B and the G of odd rows. Alpha
  /// and padding are left out.
  std::array<Component, 4> components;
  /// Above 8, a sample is `depth` bits of a 16-bit word.
  int depth = 8;
  /// Of the same format in Linux's DRM, if it has one.
  std::string_view drm_fourcc = {};
  /// Whether a sample is the low bits of its word, rather than the high bits.
  bool is_low_aligned = false;
  bool is_big_endian = false;

  bool is_bayer() const noexcept { return model == Model::bayer; }
  int component_count() const noexcept { return model == Model::gray ? 1 : is_bayer() ? 4 : 3; }
  int sample_bytes() const noexcept { return depth > 8 ? 2 : 1; }
  /// The bits of a word that are below its sample.
  int get_sample_shift() const noexcept { return is_low_aligned ? 0 : 8 * sample_bytes() - depth; }
  int plane_count() const noexcept;
  /// Packed RGB and grey that are not big-endian, which are also strided tensors.
  bool is_tensor() const noexcept {
    return (model == Model::gray || model == Model::rgb) && plane_count() == 1 && !is_big_endian;
  }
};

/// The only table of video formats.
TESSERA_API std::span<const PixelFormat> all_pixel_formats() noexcept;
/// Ignores case. Throws an Error for an unknown name.
TESSERA_API const PixelFormat& pixel_format(std::string_view name);

/// How samples become RGB. FrameSpec::resolve_colorimetry() gives the defaults of unset fields.
struct TESSERA_API Colorimetry {
  enum class Matrix : uint8_t { bt601, bt709, bt2020, fcc, smpte240m };

  std::optional<Matrix> matrix = {};
  /// False for limited range, where 8-bit black is 16 and white is 235.
  std::optional<bool> full_range = {};
  /// Whether chroma lies on the first luma sample that it covers, rather than between them.
  std::optional<bool> cosited_x = {};
  bool cosited_y = false;

  /// The default matrix and chroma siting of a frame of `height` rows.
  static Colorimetry usual_for(int64_t height) noexcept;
  bool operator==(const Colorimetry&) const = default;
};

/// The transform that makes a stored frame upright, in the order of GstVideoOrientationMethod.
/// Rotations are clockwise.
enum class Orientation : uint8_t {
  identity,
  rotate_90,
  rotate_180,
  rotate_270,
  flip_horizontal,
  flip_vertical,
  transpose,
  anti_transpose,
};

/// An Orientation as flips of the stored frame's axes, followed by a transpose.
struct OrientationSteps {
  bool flips_x = false;
  bool flips_y = false;
  bool transposes = false;
};

TESSERA_API OrientationSteps decompose_orientation(Orientation orientation) noexcept;

/// The top field is the even rows.
enum class FieldOrder : uint8_t { progressive, top_first, bottom_first };

struct TESSERA_API Rect {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;

  bool empty() const noexcept { return width <= 0 || height <= 0; }
  Rect intersection(const Rect& other) const noexcept;
  bool operator==(const Rect&) const = default;
};

/// Throws an Error if `region` is not a valid value of the property of that name.
TESSERA_API void validate_region(const Rect& region);
/// The part of `image` within a valid `region`, or all of it. Throws an Error if that is empty.
TESSERA_API Rect clip_region(const std::optional<Rect>& region, const Rect& image);

struct TESSERA_API FrameSpec {
  const PixelFormat* format = nullptr;
  /// Of the whole stored frame.
  int64_t width = 0;
  int64_t height = 0;
  /// The part that is the picture; unset for all of it.
  std::optional<Rect> crop = {};
  Colorimetry colorimetry = {};
  /// A pixel's width over its height.
  double pixel_aspect_ratio = 1;
  Orientation orientation = Orientation::identity;
  /// preproc samples only the first field of an interlaced frame.
  FieldOrder field_order = FieldOrder::progressive;

  /// Throws an Error if a side passes the limit or the crop leaves the frame.
  void validate() const;
  Rect visible() const noexcept { return crop.value_or(Rect{0, 0, width, height}); }
  /// `colorimetry` with every field set. By default YUV has limited range, RGB and grey have full
  /// range, and the rest is Colorimetry::usual_for(height).
  Colorimetry resolve_colorimetry() const noexcept;
  /// From the start of a row to the end of its last sample.
  int64_t row_bytes(int plane) const noexcept;
  int64_t rows(int plane) const noexcept;
  /// The visible part of a frame whose format is_tensor(), as an upright, strided NHWC view of
  /// its plane. Its quantisation maps black to 0 and white to 1.
  TensorSpec as_tensor(int64_t row_stride) const;
  /// The visible part's logical shape and depth, in any format: 1 x height x width x components.
  /// Bayer has one component at each pixel.
  TensorSpec logical_tensor() const;

  bool operator==(const FrameSpec&) const = default;
};

/// A frame in memory that someone else owns.
class TESSERA_API FrameView {
 public:
  struct Plane {
    /// Starts at the first row, or if `stride` is negative, at the last row.
    std::span<const std::byte> memory;
    int64_t stride = 0;
  };

  /// Throws an Error if `spec` is invalid, a plane is missing, its rows overlap, or they leave its
  /// memory.
  FrameView(const FrameSpec& spec, std::span<const Plane> planes);

  /// Of the whole stored frame.
  const PixelFormat& get_format() const noexcept { return *format_; }
  int64_t get_width() const noexcept { return width_; }
  int64_t get_height() const noexcept { return height_; }
  const Plane& plane(int index) const noexcept { return planes_[index]; }
  const std::byte* row(int plane, int64_t y) const noexcept {
    return first_rows_[plane] + y * planes_[plane].stride;
  }

 private:
  const PixelFormat* format_;
  int64_t width_;
  int64_t height_;
  std::array<Plane, 3> planes_;
  std::array<const std::byte*, 3> first_rows_{};
};

}  // namespace tessera
