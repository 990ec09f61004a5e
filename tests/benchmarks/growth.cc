#include "growth.h"

#include <malloc.h>
#include <sys/mman.h>

#include <fstream>

#include "core/owned.h"
#include "element.h"
#include "tessera/npy/header.h"
#include "tessera/tensor/error.h"
#include "timing.h"

namespace tessera::bench {
namespace {

/// A float32 .npy file in memory, of about `megabytes`.
class NpyFile {
 public:
  NpyFile(int64_t megabytes, bool is_fortran_order) {
    const TensorSpec spec{.shape = {megabytes * 25, 100, 100}, .type = Type::float32};
    std::string header = npy::write_header(spec);
    if (is_fortran_order) header.replace(header.find("False"), 5, "True ");
    std::ofstream(path_, std::ios::binary) << header << std::string(spec.requirements().bytes, 1);
  }

  void decode() const {
    const std::string line = text::concat("filesrc location=", path_, " ! npydec ! fakesink");
    const auto pipeline = gst::ref(gst_parse_launch(line.c_str(), nullptr));
    gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
    GstMessage* message = gst_bus_timed_pop_filtered(
        GST_ELEMENT_BUS(pipeline.get()), GST_CLOCK_TIME_NONE,
        static_cast<GstMessageType>(GST_MESSAGE_EOS | GST_MESSAGE_ERROR));
    const bool has_failed = GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR;
    gst_message_unref(message);
    gst_element_set_state(pipeline.get(), GST_STATE_NULL);
    if (has_failed) throw_error("the pipeline failed: ", line);
  }

 private:
  gst::Fd file_{memfd_create("npy", MFD_CLOEXEC)};
  std::string path_ = text::concat("/proc/self/fd/", file_.get());
};

double read_status_bytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stod(line.substr(field.size())) * 1024;
  }
  return NAN;
}

GrowthResult measure_npydec(bool is_fortran_order, double seconds) {
  const NpyFile small(10, is_fortran_order);
  const NpyFile large(100, is_fortran_order);
  // Otherwise malloc would recycle the smaller tensor's pages, and fault in only the larger one's.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  const auto times = measure_min_times({[&] { small.decode(); }, [&] { large.decode(); }}, seconds);

  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets VmHWM.
  const double resident_bytes = read_status_bytes("VmRSS:");
  large.decode();
  return {text::concat("filesrc ! npydec, 10 MB in ", is_fortran_order ? "Fortran" : "C", " order"),
          {times[0], times[1]},
          (read_status_bytes("VmHWM:") - resident_bytes) / 100e6};
}

Case create_regions_case(int64_t region_count) {
  ops::preproc::Params params{.input = {&pixel_format("NV12"), 1920, 1080}};
  params.width = params.height = 32;
  params.batch_size = 1;
  Case result{"regions", params};
  for (int64_t index = 0; index < region_count; ++index) {
    result.regions.push_back({index % 100 * 18, index / 100 * 10, 48, 48});
  }
  return result;
}

GrowthResult measure_regions(double seconds) {
  const Job small_job(create_regions_case(1000));
  const Job large_job(create_regions_case(10000));
  Pipeline small(small_job);
  Pipeline large(large_job);
  const auto times = measure_min_times({[&] { small.run(); }, [&] { large.run(); }}, seconds);
  return {"preproc batch-size=1, 1000 regions", {times[0], times[1]}};
}

}  // namespace

std::vector<GrowthResult> measure_growth(double seconds) {
  return {measure_regions(seconds), measure_npydec(false, seconds), measure_npydec(true, seconds)};
}

}  // namespace tessera::bench
