// The ONNX Runtime library, which is loaded on first use. Its entry point has the symbol version of
// its release, so a plugin that linked to it would run with that release only.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <string_view>

namespace tessera::gst::onnx {

/// Sets an environment variable, so call it when the plugin loads, before any streaming thread.
void disable_telemetry();

/// Call it before any other function of Ort. Throws an Error if the library is missing or too old.
Ort::Env& get_environment();

/// Throws an Error that lists the runtime's providers if `name` is none of them.
void append_provider(Ort::SessionOptions& options, std::string_view name);

}  // namespace tessera::gst::onnx
