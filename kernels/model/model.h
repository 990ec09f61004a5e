// What a SiMa manifest (*_mpk.json) says that its MLA reads and writes, as the ops' Params.
#pragma once

#include <filesystem>
#include <memory>

#include "tessera/ops/detessdequant.h"
#include "tessera/ops/preproc.h"
#include "tessera/ops/quanttess.h"
#include "tessera/tensor/decoding.h"

namespace tessera::model {

/// Where the model's heads lie in the MLA's raw output.
struct RawOutput {
  struct Head {
    /// Which of the MLA's outputs holds it, and where.
    size_t output;
    size_t offset;
    size_t bytes;
  };

  /// The size of each of the MLA's outputs, in the MLA stage's order.
  std::vector<size_t> output_bytes;
  /// One for each of detessdequant's inputs, in the manifest's order of heads.
  std::vector<Head> heads;
};

/// Immutable and cheap to copy. Every Error names the file and, where there is one, the stage.
class TESSERA_API Manifest {
 public:
  static Manifest load(const std::filesystem::path& path);
  /// `name` stands for the file in messages.
  static Manifest parse(std::string_view json, std::string_view name);

  /// These set the size, type, quantisation and layout of the model input called `input_name`
  /// (default: the only one, or the only image). `params.input` must be set. They throw if a field
  /// that is already set contradicts the model, or the input does not suit it.
  void configure(ops::preproc::Params& params, std::string_view input_name = {}) const;
  void configure(ops::quanttess::Params& params, std::string_view input_name = {}) const;
  /// Throws if no input is called `input_name`, or its stages cannot be followed.
  void validate_input(std::string_view input_name = {}) const;
  /// Of the model's only image input, if it has one.
  std::optional<ImageSize> find_image_size() const;
  /// Sets `params.inputs` to the named heads, and throws if its quantisation contradicts them.
  RawOutput configure(ops::detessdequant::Params& params) const;

 private:
  struct Graph;
  std::shared_ptr<const Graph> graph_;
};

}  // namespace tessera::model
