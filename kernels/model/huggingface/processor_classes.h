// The image processors of transformers that preproc reproduces, and their defaults.
#pragma once

#include "tessera/model/huggingface/preprocessing.h"

namespace tessera::model::huggingface {

struct ProcessorClass {
  /// How the class resizes, where it differs from the library's base class.
  enum class Family : uint8_t { plain, clip, convnext, detr, rt_detr, yolos };
  /// What `side`, and a `size` that is one number, set.
  enum class SideMeaning : uint8_t { square, shortest_edge, square_only_by_default };

  /// Without "ImageProcessor".
  std::string_view name;
  /// The `model_type` values that use it by default, separated by spaces.
  std::string_view model_types;
  Family family = Family::plain;
  Interpolation interpolation = Interpolation::antialias;
  Statistics statistics;
  /// Of the default `size`.
  int64_t side;
  SideMeaning side_meaning = SideMeaning::square;
  /// The defaults of `do_center_crop`, `do_pad` and `do_normalize`. A step that is unset does not
  /// exist in the class, which ignores its fields.
  std::optional<bool> crops = false;
  std::optional<bool> pads = false;
  bool normalizes = true;
};

// These throw an Error for a class that is not supported.

/// The class that a preprocessor_config.json names. Null if it names none.
const ProcessorClass* find_named_class(const Fields& config);
/// The class for the `model_type` of a config.json.
const ProcessorClass& get_default_class(const Fields& model_config);

}  // namespace tessera::model::huggingface
