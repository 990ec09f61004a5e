#include "onnx/session.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <ranges>

#include "core/error.h"
#include "memory/mapped_buffer.h"
#include "tessera/tensor/limits.h"

namespace tessera::gst::onnx {
namespace {

/// `role` is such as "input 'images'".
Type convert_type(ONNXTensorElementDataType type, std::string_view role) {
  // clang-format off
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return Type::uint8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return Type::int8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16: return Type::uint16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16: return Type::int16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32: return Type::uint32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return Type::int32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64: return Type::uint64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return Type::int64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return Type::float16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return Type::bfloat16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return Type::float32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return Type::float64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN: return Type::float8e4m3fn;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2: return Type::float8e5m2;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING: throw_error(role, " has the unsupported type string");
    default: throw_error(role, " has the unsupported ONNX type ", static_cast<int>(type));
  }
  // clang-format on
}

std::string make_valid_utf8(const Ort::AllocatedStringPtr& string) {
  return own(g_utf8_make_valid(string ? string.get() : "", -1)).get();
}

TensorSignature read_signature(std::string_view kind, const char* name, const Ort::TypeInfo& info) {
  const std::string role = text::concat(kind, " '", name, "'");
  if (info.GetONNXType() != ONNX_TYPE_TENSOR)
    throw_error(role, " is a sequence, a map or an optional, but must be a tensor");
  const auto tensor = info.GetTensorTypeAndShapeInfo();
  TensorSignature signature{name, convert_type(tensor.GetElementType(), role), tensor.GetShape()};
  const size_t rank = signature.extents.size();
  if (rank > Shape::max_dimensions)
    throw_error(role, " has ", rank, " axes, past the limit of ", Shape::max_dimensions);
  // Some exporters write 0 for a dynamic axis.
  std::ranges::replace_if(
      signature.extents, [](int64_t extent) { return extent < 1; }, TensorSignature::dynamic);
  if (rank == 0) return signature;
  std::vector<const char*> axis_names(rank);
  Ort::ThrowOnError(Ort::GetApi().GetSymbolicDimensions(tensor, axis_names.data(), rank));
  signature.last_axis_name = axis_names.back();
  return signature;
}

/// Caps have no scalars and no empty tensors, so these get an extent of 1.
TensorSpec make_output_spec(const TensorSignature& output, std::vector<int64_t> extents) {
  if (extents.empty()) extents = {1};
  for (int64_t& extent : extents) extent = std::max<int64_t>(extent, 1);
  return {.shape = Shape(extents), .type = output.type, .name = output.name};
}

GstMemory* wrap_output(Ort::Value value, size_t size, std::span<const std::byte> input,
                       GstBuffer* input_buffer) {
  auto* data = static_cast<std::byte*>(value.GetTensorMutableRawData());
  if (value.GetTensorTypeAndShapeInfo().GetElementCount() == 0) {
    void* zeros = g_malloc0(size);
    return gst_memory_new_wrapped({}, zeros, size, 0, size, zeros, g_free);
  }
  // A model may list its input as an output, and the runtime does not own that memory.
  if (data == input.data()) return gst_buffer_get_all_memory(input_buffer);
  return gst_memory_new_wrapped(
      GST_MEMORY_FLAG_READONLY, data, size, 0, size, value.release(),
      [](void* owner) { Ort::GetApi().ReleaseValue(static_cast<OrtValue*>(owner)); });
}

/// Names the usual causes better than the runtime does, and keeps it from blocking on a pipe.
void check_model_file(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) throw_system_error(error.value(), "cannot read model '", path, "'");
  if (!is_regular_file(status))
    throw_error(is_directory(status) ? "it is a directory" : "it is not a regular file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw_system_error(errno, "cannot read model '", path, "'");
  std::string start(32, '\0');
  start.resize(file.readsome(start.data(), std::ssize(start)));
  if (start.empty()) throw_error("the file is empty");
  if (start.starts_with("version https://git-lfs"))
    throw_error("it is a Git LFS pointer; run git lfs pull");
  if (start.starts_with("PK\3\4"))
    throw_error("it is a zip archive, such as a PyTorch checkpoint; export it to ONNX");
}

}  // namespace

Session::Session(const std::string& path, std::string_view provider, int thread_count) {
  const auto throw_load_error = [&](std::string_view cause) {
    throw_element_error(GST_RESOURCE_ERROR_FAILED, "cannot load model '", path, "': ", cause);
  };
  try {
    check_model_file(path);
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(thread_count);
    // Between frames, spinning threads would take the cores from the rest of the pipeline.
    options.AddConfigEntry("session.force_spinning_stop", "1");
    append_provider(options, provider);
    session_ = Ort::Session(environment_, path.c_str(), options);
    run_options_ = Ort::RunOptions();
    host_memory_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
    read_description();
  } catch (const Ort::Exception& error) {
    throw_load_error(error.GetOrtErrorCode() == ORT_INVALID_PROTOBUF
                         ? "it is truncated, or is not an ONNX file"
                         : text::trim(error.what()));
  } catch (const ElementError&) {
    throw;
  } catch (const Error& error) {
    throw_load_error(error.what());
  }
}

void Session::read_description() {
  const Ort::AllocatorWithDefaultOptions allocator;
  // The runtime does not count the inputs that have an initializer.
  std::vector<std::string> input_names(session_.GetInputCount());
  for (size_t index = 0; index < input_names.size(); ++index)
    input_names[index] = session_.GetInputNameAllocated(index, allocator).get();
  if (input_names.size() != 1) {
    throw_error("it has ", input_names.size(), " inputs (", text::join(input_names, ", "),
                "), but must have one");
  }
  const Ort::TypeInfo input_info = session_.GetInputTypeInfo(0);
  input_ = read_signature("input", input_names[0].c_str(), input_info);
  input_type_ = input_info.GetTensorTypeAndShapeInfo().GetElementType();
  if (input_type_ == ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL)
    throw_error("input '", input_.name, "' has the unsupported type bool");

  const size_t output_count = session_.GetOutputCount();
  if (output_count < 1 || output_count > limits::tensors_per_buffer) {
    throw_error("it has ", output_count, " outputs, outside the limits of 1 to ",
                limits::tensors_per_buffer, " tensors a buffer");
  }
  for (size_t index = 0; index < output_count; ++index) {
    outputs_.push_back(read_signature("output",
                                      session_.GetOutputNameAllocated(index, allocator).get(),
                                      session_.GetOutputTypeInfo(index)));
  }
  for (const TensorSignature& output : outputs_) output_names_.push_back(output.name.c_str());

  const Ort::ModelMetadata metadata = session_.GetModelMetadata();
  for (const auto& key : metadata.GetCustomMetadataMapKeysAllocated(allocator)) {
    info_.metadata[make_valid_utf8(key)] =
        make_valid_utf8(metadata.LookupCustomMetadataMapAllocated(key.get(), allocator));
  }
}

size_t Session::count_input_bytes(std::span<const int64_t> extents) const {
  return type_info(input_.type).bytes(Shape(extents).elements());
}

std::vector<TensorSpec> Session::predict_outputs(std::span<const int64_t> extents) {
  if (!std::ranges::all_of(outputs_, &TensorSignature::is_static)) {
    const size_t size = count_input_bytes(extents);
    const auto zeros = own(gst_buffer_new_wrapped(g_malloc0(size), size));
    // If the model fails on real data too, the first buffer reports it.
    if (auto result = capture_error([&] { return run(extents, zeros.get()); }))
      return result->tensors;
  }
  std::vector<TensorSpec> tensors;
  tensors.reserve(outputs_.size());
  for (const TensorSignature& output : outputs_)
    tensors.push_back(make_output_spec(output, output.extents));
  return tensors;
}

Session::Outputs Session::run(std::span<const int64_t> extents, GstBuffer* input_buffer) {
  MappedBuffer mapping(input_buffer, GST_MAP_READ);
  const size_t input_bytes = count_input_bytes(extents);
  std::span<std::byte> input = mapping.map_tensors({&input_bytes, 1})[0];
  // The runtime's kernels assume the alignment of an element, which a parser's output may lack.
  std::vector<std::byte> aligned_copy;
  if (reinterpret_cast<uintptr_t>(input.data()) % (type_info(input_.type).bits / 8) != 0) {
    aligned_copy.assign_range(input);
    input = aligned_copy;
  }
  try {
    const Ort::Value tensor = Ort::Value::CreateTensor(host_memory_, input.data(), input.size(),
                                                       extents.data(), extents.size(), input_type_);
    const char* input_name = input_.name.c_str();
    std::vector<Ort::Value> values = session_.Run(run_options_, &input_name, &tensor, 1,
                                                  output_names_.data(), output_names_.size());
    Outputs outputs{{}, own(gst_buffer_new())};
    for (auto [output, value] : std::views::zip(outputs_, values)) {
      const TensorSpec& spec = outputs.tensors.emplace_back(
          make_output_spec(output, value.GetTensorTypeAndShapeInfo().GetShape()));
      gst_buffer_append_memory(
          outputs.buffer.get(),
          wrap_output(std::move(value), spec.requirements().bytes, input, input_buffer));
    }
    return outputs;
  } catch (const Ort::Exception& error) {
    throw_element_error(GST_LIBRARY_ERROR_FAILED, "the model failed on an input of ",
                        text::join(extents, "x"), ": ", text::trim(error.what()));
  }
}

void Session::set_cancelled(bool is_cancelled) {
  is_cancelled ? run_options_.SetTerminate() : run_options_.UnsetTerminate();
}

}  // namespace tessera::gst::onnx
