#include "onnx/runtime.h"

#include <dlfcn.h>
#include <link.h>

#include "core/error.h"
#include "core/log.h"

namespace tessera::gst::onnx {
namespace {

/// Errors also reach the caller as exceptions, so nothing needs to go to stderr.
void log_runtime_message(void*, OrtLoggingLevel severity, const char*, const char*,
                         const char* location, const char* message) noexcept {
  GST_CAT_LEVEL_LOG(GST_CAT_DEFAULT,
                    severity >= ORT_LOGGING_LEVEL_ERROR ? GST_LEVEL_WARNING : GST_LEVEL_INFO,
                    nullptr, "ONNX Runtime: %s: %s", location, message);
}

/// Whether libstdc++ was loaded before GStreamer's libunwind, as it often is in Python. It then
/// throws with libgcc's unwinder, and a library that resumed with libunwind would abort.
bool has_conflicting_unwinders() {
  Dl_info unwinder{};
  link_map* library = nullptr;
  if (dladdr1(dlsym(RTLD_DEFAULT, "_Unwind_Resume"), &unwinder, reinterpret_cast<void**>(&library),
              RTLD_DL_LINKMAP) == 0 ||
      std::string_view(unwinder.dli_fname).contains("libgcc_s")) {
    return false;
  }
  while ((library = library->l_prev) != nullptr) {
    if (std::string_view(library->l_name).contains("libstdc++.so")) return true;
  }
  return false;
}

const OrtApi* load_api() {
  // With RTLD_DEEPBIND, the runtime binds to libgcc's unwinder too.
  const int flags = RTLD_NOW | (has_conflicting_unwinders() ? RTLD_DEEPBIND : 0);
  void* library = dlopen("libonnxruntime.so.1", flags);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's is per thread.
  const std::string cause = library == nullptr ? dlerror() : "it has no OrtGetApiBase";
  // Debian's soname has the minor version too.
  if (library == nullptr) library = dlopen("libonnxruntime.so", flags);
  void* entry_point = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry_point == nullptr) {
    throw_element_error(GST_LIBRARY_ERROR_INIT, "cannot load ONNX Runtime (", cause,
                        "); install it, or add its directory to LD_LIBRARY_PATH");
  }
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry_point)();
  GST_INFO("ONNX Runtime %s", base->GetVersionString());
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    throw_element_error(GST_LIBRARY_ERROR_INIT, "ONNX Runtime is ", base->GetVersionString(),
                        ", but must be 1.", ORT_API_VERSION, " or later");
  }
  return api;
}

/// "CUDAExecutionProvider" becomes "cuda".
std::string shorten_provider_name(std::string_view name) {
  const std::string lower_case = text::lower(text::trim(name));
  return lower_case.substr(0, lower_case.find("executionprovider"));
}

}  // namespace

void disable_telemetry() {
  if (g_strcmp0(g_getenv("ORT_DISABLE_TELEMETRY"), "1") != 0)
    g_setenv("ORT_DISABLE_TELEMETRY", "1", TRUE);
}

Ort::Env& get_environment() {
  // It is never destroyed, since a buffer may hold an output until the process exits.
  static Ort::Env* const environment = [] {
    Ort::InitApi(load_api());
    auto* created =
        new Ort::Env(ORT_LOGGING_LEVEL_WARNING, "tessera", log_runtime_message, nullptr);
    created->DisableTelemetryEvents();
    return created;
  }();
  return *environment;
}

void append_provider(Ort::SessionOptions& options, std::string_view name) {
  const std::string requested = shorten_provider_name(name);
  std::vector<std::string> available;
  for (const std::string& provider : Ort::GetAvailableProviders()) {
    if (available.emplace_back(shorten_provider_name(provider)) != requested) continue;
    if (requested == "cuda") {
      options.AppendExecutionProvider_CUDA({});
    } else if (requested == "tensorrt") {
      OrtTensorRTProviderOptionsV2* defaults = nullptr;
      Ort::ThrowOnError(Ort::GetApi().CreateTensorRTProviderOptions(&defaults));
      const std::unique_ptr<OrtTensorRTProviderOptionsV2, void (*)(OrtTensorRTProviderOptionsV2*)>
          owner(defaults, Ort::GetApi().ReleaseTensorRTProviderOptions);
      options.AppendExecutionProvider_TensorRT_V2(*defaults);
    } else if (requested != "cpu") {
      options.AppendExecutionProvider(provider);
    }
    return;
  }
  throw_element_error(GST_LIBRARY_ERROR_SETTINGS, "provider '", name,
                      "' is not in this build of ONNX Runtime, which has ",
                      text::join(available, ", "));
}

}  // namespace tessera::gst::onnx
