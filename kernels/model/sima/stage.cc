#include "tessera/model/sima/stage.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

namespace tessera::model {
namespace {

using Json = nlohmann::json;
using enum Stage::Kind;

constexpr std::array<std::pair<std::string_view, Stage::Kind>, 10> kernels{{
    {"quantization_transform", quantize},
    {"cast_transform", cast},
    {"tessellation_transform", tessellate},
    {"unpack_transform", unpack},
    {"detessellation_transform", detessellate},
    {"dequantization_transform", dequantize},
    {"slice_transform", slice},
    {"reshape_transform", reshape},
    {"batch_flatten_transform", reshape},
    {"pass_through", pass_through},
}};

constexpr std::array<std::pair<std::string_view, Rounding>, 4> roundings{{
    {"tonearest", Rounding::even},
    {"tozero", Rounding::zero},
    {"topositiveinfinity", Rounding::up},
    {"tonegativeinfinity", Rounding::down},
}};

[[noreturn]] void throw_type_error(std::string_view key, const Json& value,
                                   std::string_view expected) {
  constexpr size_t max_length = 60;
  throw_error(key, " has ", value.dump(-1, ' ', true).substr(0, max_length), " in place of ",
              expected);
}

/// Null counts as missing.
const Json* find(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& get_member(const Json& object, std::string_view key) {
  const Json* found = find(object, key);
  if (found == nullptr) throw_error(key, " is missing");
  return *found;
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): every value is part of the document.
const Json& to_list(const Json& value, std::string_view key) {
  if (!value.is_array()) throw_type_error(key, value, "a list");
  return value;
}

const Json& as_pair(const Json& value, std::string_view key) {
  if (!value.is_array() || value.size() != 2) throw_type_error(key, value, "a pair of numbers");
  return value;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

double as_real(const Json& value, std::string_view key) {
  if (!value.is_number()) throw_type_error(key, value, "a number");
  return value.get<double>();
}

int64_t as_integer(const Json& value, std::string_view key) {
  const double real = as_real(value, key);
  if (real != std::trunc(real) || std::abs(real) > 0x1p53)
    throw_type_error(key, value, "a whole number");
  return static_cast<int64_t>(real);
}

std::vector<int64_t> as_integers(const Json& value, std::string_view key) {
  std::vector<int64_t> integers;
  for (const Json& item : to_list(value, key)) integers.push_back(as_integer(item, key));
  return integers;
}

const std::string& read_text(const Json& object, std::string_view key) {
  const Json& value = get_member(object, key);
  if (!value.is_string()) throw_type_error(key, value, "text");
  return value.get_ref<const std::string&>();
}

std::string read_word(const Json& object, std::string_view key) {
  return text::lower(text::trim(read_text(object, key)));
}

bool read_flag(const Json& object, std::string_view key) {
  const Json* value = find(object, key);
  if (value != nullptr && !value->is_boolean()) throw_type_error(key, *value, "true or false");
  return value != nullptr && value->get<bool>();
}

Node read_node(const Json& json) {
  Node node{read_text(json, "name"), as_integer(get_member(json, "size"), "size")};
  if (node.bytes < 1) throw_error("node '", node.name, "' has a size of ", node.bytes);
  if (const Json* range = find(json, "input_range")) {
    const double low = as_real(as_pair(*range, "input_range")[0], "input_range");
    const double high = as_real((*range)[1], "input_range");
    if (low > high) throw_type_error("input_range", *range, "a rising pair");
    // Models that were compiled without calibration have [0, 0].
    if (low < high) node.range = {low, high};
  }
  return node;
}

}  // namespace

void Node::check_size(const TensorSpec& spec) const {
  const int64_t needed = spec.requirements().bytes;
  if (needed != bytes) {
    throw_error(spec, " takes ", needed, " bytes, but node '", name, "' has a size of ", bytes);
  }
}

const Json& read_list(const Json& object, std::string_view key) {
  return to_list(get_member(object, key), key);
}

std::vector<Node> read_nodes(const Json& object, std::string_view key) {
  std::vector<Node> nodes;
  for (const Json& json : read_list(object, key)) {
    nodes.push_back(with_error_context(key, [&] { return read_node(json); }));
  }
  if (nodes.empty()) throw_error(key, " is empty");
  return nodes;
}

Stage::Stage(const Json& json, size_t position) : json_(&json) {
  label = with_error_context(text::concat("plugins[", position, "]"),
                             [&] { return text::concat("stage '", read_text(json, "name"), "'"); });
  with_error_context(label, [&] {
    inputs = read_nodes(json, "input_nodes");
    outputs = read_nodes(json, "output_nodes");
    const Json* config = find(json, "config_params");
    if (config != nullptr && find(*config, "kernel") != nullptr) {
      kernel_ = read_word(*config, "kernel");
    }
    for (const auto& [name, kernel_kind] : kernels) {
      if (name == kernel_) kind = kernel_kind;
    }
    if (find(json, "processor") != nullptr && read_word(json, "processor") == "mla") kind = mla;

    if (kind == mla || kind == unknown) return;
    const size_t reads = kind == pass_through ? outputs.size() : 1;
    if (inputs.size() != reads || (kind != unpack && outputs.size() != reads)) {
      throw_error("a ", kernel_, " cannot have ", inputs.size(), " inputs and ", outputs.size(),
                  " outputs");
    }
  });
}

const Json& Stage::params() const {
  return get_member(get_member(*json_, "config_params"), "params");
}

bool Stage::has(std::string_view key) const { return find(params(), key) != nullptr; }

Type Stage::type(std::string_view key) const {
  const std::string& name = read_text(params(), key);
  const Type type = with_error_context(key, [&] { return parse_type(name); });
  if (!type_info(type).is_whole_bytes())
    throw_error(key, " is ", type, ", which is not whole bytes");
  return type;
}

int64_t Stage::integer(std::string_view key) const {
  return as_integer(get_member(params(), key), key);
}

std::vector<int64_t> Stage::integers(std::string_view key) const {
  return as_integers(get_member(params(), key), key);
}

std::vector<Shape> Stage::shapes(std::string_view key) const {
  std::vector<Shape> shapes;
  for (const Json& item : read_list(params(), key)) {
    const std::vector<int64_t> extents = as_integers(item, key);
    if (extents.empty()) throw_type_error(key, item, "a shape");
    shapes.push_back(with_error_context(key, [&] { return Shape(extents); }));
  }
  return shapes;
}

Shape Stage::get_only_shape(std::string_view key) const {
  const size_t count = read_list(params(), key).size();
  if (count != 1) throw_error(key, " has ", count, " shapes in place of one");
  return shapes(key)[0];
}

ChannelParams Stage::channel_params() const {
  constexpr std::string_view key = "channel_params";
  ChannelParams values;
  for (const Json& pair : read_list(params(), key)) {
    const double multiplier = as_real(as_pair(pair, key)[0], key);
    const int64_t zero_point = as_integer(pair[1], key);
    if (multiplier < 0x1p-126 || multiplier > 0x1p126)
      throw_type_error(key, pair[0], "a multiplier above 0");
    if (!std::in_range<int32_t>(zero_point)) throw_type_error(key, pair[1], "a zero point");
    values.multipliers.push_back(multiplier);
    values.zero_points.push_back(zero_point);
  }
  if (values.multipliers.empty()) throw_error(key, " is empty");
  return values;
}

Rounding Stage::rounding() const {
  if (!has("rounding")) return Rounding::even;
  for (const auto& [name, rounding] : roundings) {
    if (name == read_word(params(), "rounding")) return rounding;
  }
  throw_type_error("rounding", get_member(params(), "rounding"),
                   "TONEAREST, TOZERO, TOPOSITIVEINFINITY or TONEGATIVEINFINITY");
}

TensorSpec Stage::tiled(const Shape& frame) const {
  std::vector<int64_t> tile = integers("slice_shape");
  if (tile.empty() || tile.size() > 4) throw_error("slice_shape has ", tile.size(), " numbers");
  std::vector<int64_t> extents(frame.begin(), frame.end());
  // A tile of under three axes leaves out the height and width, but its frame still has a batch.
  const bool is_batch = frame.rank() == tile.size() + 1 && frame[0] > 1;
  for (; tile.size() < 3; tile.insert(tile.begin(), 1)) {
    if (is_batch) extents.insert(extents.begin() + 1, 1);
  }
  const bool aligned = read_flag(params(), "align_c16");
  const bool blocked = read_flag(params(), "cblock");
  if (blocked && !aligned) throw_error("cblock without align_c16 is not a known layout");
  const char* prefix = blocked ? "mla-cblock:" : aligned ? "mla-c16:" : "mla:";
  return {.shape = Shape(extents),
          .type = type("frame_type"),
          .layout = Layout::parse(prefix + text::join(tile, "x"))};
}

void Stage::check_reads(const Shape& shape) const {
  if (input_shape() != shape)
    throw_error("it reads shape ", input_shape(), " but is given ", shape);
}

void Stage::check_reads(std::string_view type_key, Type actual) const {
  if (has(type_key) && type(type_key) != actual) {
    throw_error(type_key, " is ", type(type_key), ", but it is given ", actual);
  }
}

void Stage::throw_unsupported_kernel() const {
  if (kernel_.empty()) throw_error("it names no kernel, so it runs code from the model's pack");
  throw_error("kernel '", kernel_, "' is not supported",
              kind == unknown ? "" : " in this position");
}

Layout make_dense_layout(const Shape& shape) {
  if (shape.rank() != 4 && shape.rank() != 5) return {};
  return Layout::parse(shape.rank() == 4 ? "NHWC" : "NDHWC");
}

}  // namespace tessera::model
