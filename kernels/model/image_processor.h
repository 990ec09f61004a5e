// The preprocessing of a Hugging Face or timm model, as preproc's Params.
#pragma once

#include <filesystem>
#include <memory>

#include "tessera/ops/preproc.h"

namespace tessera::model {

namespace huggingface {
struct Preprocessing;
}

/// Immutable and cheap to copy. Every Error names the file and, where there is one, the field.
class TESSERA_API ImageProcessorConfig {
 public:
  /// `path` is a preprocessor_config.json, a processor_config.json, a config.json, or their
  /// directory.
  static ImageProcessorConfig load(const std::filesystem::path& path);
  /// `json` must name its processor, or be timm's. `name` stands for the file in messages.
  static ImageProcessorConfig parse(std::string_view json, std::string_view name);

  /// Unset if it follows from each source's aspect ratio, as for DETR.
  std::optional<ImageSize> get_output_size() const noexcept;
  /// Sets the size, crop, filter, padding and normalisation, for the `channel_order` of `params`.
  /// Throws if a field that is already set contradicts them. Call it before Manifest::configure().
  void configure(ops::preproc::Params& params) const;

 private:
  std::string label_;
  std::shared_ptr<const huggingface::Preprocessing> preprocessing_;
};

}  // namespace tessera::model
