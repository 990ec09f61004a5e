// One of a manifest's `plugins`, and what its parameters mean. Internal to the library.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "tessera/model/input_description.h"
#include "tessera/model/json_file.h"

namespace tessera::model {

/// A buffer between stages.
struct Node {
  std::string name;
  int64_t bytes = 0;
  /// Of a model input, where the manifest knows it.
  std::optional<std::array<double, 2>> range = {};

  /// Throws an Error unless `spec` has this size.
  void check_size(const TensorSpec& spec) const;
};

/// These throw an Error that names `key` if it is missing or holds something else.
const nlohmann::json& read_list(const nlohmann::json& object, std::string_view key);
std::vector<Node> read_nodes(const nlohmann::json& object, std::string_view key);

/// Parameters are read on demand, so a stage that nobody needs may be of any kind.
class Stage {
 public:
  enum class Kind : uint8_t {
    mla,
    quantize,
    cast,
    tessellate,
    unpack,
    detessellate,
    dequantize,
    slice,
    reshape,
    pass_through,
    unknown,
  };

  /// `json` must outlive it.
  Stage(const nlohmann::json& json, size_t position);

  Kind kind = Kind::unknown;
  /// Such as "stage 'quantize_0'".
  std::string label;
  std::vector<Node> inputs;
  std::vector<Node> outputs;

  bool has(std::string_view key) const;
  Type type(std::string_view key) const;
  int64_t integer(std::string_view key) const;
  std::vector<int64_t> integers(std::string_view key) const;
  std::vector<Shape> shapes(std::string_view key) const;
  Shape input_shape() const { return get_only_shape("input_shapes"); }
  Shape output_shape() const { return get_only_shape("output_shapes"); }
  ChannelParams channel_params() const;
  Rounding rounding() const;
  /// What a tessellation writes or a detessellation reads, for a frame of this shape.
  TensorSpec tiled(const Shape& frame) const;

  /// These throw an Error unless the stage reads what the one before it writes.
  void check_reads(const Shape& shape) const;
  void check_reads(std::string_view type_key, Type type) const;
  [[noreturn]] void throw_unsupported_kernel() const;

 private:
  const nlohmann::json& params() const;
  Shape get_only_shape(std::string_view key) const;

  const nlohmann::json* json_;
  std::string kernel_;
};

/// The MLA's tensors are channels-last. Only those of four or five axes have names.
Layout make_dense_layout(const Shape& shape);

}  // namespace tessera::model
