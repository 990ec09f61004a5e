// Writes small ONNX models, with the field numbers of onnx.proto:
//
//   OnnxModel().add_input("x", onnx_float32, {-1, 3}).add_node("Relu", {"x"}, {"y"})
//       .add_output("y", onnx_float32, {-1, 3}).serialize()
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tessera::test {

/// TensorProto.DataType.
enum OnnxType : uint8_t {
  onnx_float32 = 1,
  onnx_uint8 = 2,
  onnx_int8 = 3,
  onnx_int32 = 6,
  onnx_int64 = 7,
  onnx_string = 8,
  onnx_bool = 9,
  onnx_float16 = 10,
};

namespace protobuf {

inline std::string encode_varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string encode_field(int number, int64_t value) {
  return encode_varint(number << 3) + encode_varint(value);
}

/// A string or a nested message.
inline std::string encode_field(int number, std::string_view bytes) {
  return encode_varint(number << 3 | 2) + encode_varint(bytes.size()) + std::string(bytes);
}

}  // namespace protobuf

/// An attribute of a node.
struct OnnxAttribute {
  OnnxAttribute(std::string_view name, int64_t value)
      : bytes(protobuf::encode_field(1, name) + protobuf::encode_field(3, value) +
              protobuf::encode_field(20, 2)) {}
  OnnxAttribute(std::string_view name, const std::vector<int64_t>& values)
      : bytes(protobuf::encode_field(1, name) + protobuf::encode_field(20, 7)) {
    for (const int64_t value : values) bytes += protobuf::encode_field(8, value);
  }

  std::string bytes;
};

/// It has opset 17, where ReduceMean's axes are an attribute and ReduceSum's an input.
class OnnxModel {
 public:
  using Extents = std::vector<int64_t>;
  using Names = std::vector<std::string>;

  /// A negative extent is a dynamic axis.
  OnnxModel& add_input(std::string_view name, OnnxType type, const Extents& extents) {
    return add_to_graph(11, encode_value_info(name, type, extents));
  }

  OnnxModel& add_output(std::string_view name, OnnxType type, const Extents& extents) {
    return add_to_graph(12, encode_value_info(name, type, extents));
  }

  template <typename T>
  OnnxModel& add_initializer(std::string_view name, OnnxType type, const Extents& extents,
                             const std::vector<T>& values) {
    using protobuf::encode_field;
    std::string tensor = encode_field(2, type) + encode_field(8, name);
    for (const int64_t extent : extents) tensor += encode_field(1, extent);
    const std::string_view raw_data(reinterpret_cast<const char*>(values.data()),
                                    values.size() * sizeof(T));
    return add_to_graph(5, tensor + encode_field(9, raw_data));
  }

  OnnxModel& add_node(std::string_view operator_name, const Names& inputs, const Names& outputs,
                      const std::vector<OnnxAttribute>& attributes = {}) {
    using protobuf::encode_field;
    std::string node = encode_field(4, operator_name);
    for (const std::string& input : inputs) node += encode_field(1, input);
    for (const std::string& output : outputs) node += encode_field(2, output);
    for (const OnnxAttribute& attribute : attributes) node += encode_field(5, attribute.bytes);
    return add_to_graph(1, node);
  }

  OnnxModel& add_metadata(std::string_view key, std::string_view value) {
    using protobuf::encode_field;
    metadata_ += encode_field(14, encode_field(1, key) + encode_field(2, value));
    return *this;
  }

  /// The contents of a .onnx file.
  std::string serialize() const {
    using protobuf::encode_field;
    constexpr int ir_version = 8;
    constexpr int opset_version = 17;
    return encode_field(1, ir_version) + encode_field(7, encode_field(2, "test") + graph_) +
           encode_field(8, encode_field(2, opset_version)) + metadata_;
  }

 private:
  static std::string encode_value_info(std::string_view name, OnnxType type,
                                       const Extents& extents) {
    using protobuf::encode_field;
    std::string shape;
    for (const int64_t extent : extents)
      shape += encode_field(1, extent < 0 ? std::string() : encode_field(1, extent));
    return encode_field(1, name) +
           encode_field(2, encode_field(1, encode_field(1, type) + encode_field(2, shape)));
  }

  OnnxModel& add_to_graph(int field_number, std::string_view message) {
    graph_ += protobuf::encode_field(field_number, message);
    return *this;
  }

  std::string graph_;
  std::string metadata_;
};

}  // namespace tessera::test
