// usage: decoder-benchmark [--cold] [TEXT...]
// Times boxdec, topk and argmax on one thread. TEXT selects cases by name.
#include <print>

#include "../job.h"
#include "../timing.h"
#include "element.h"
#include "peers.h"

namespace tessera::bench {
namespace {

std::string make_tensor_caps(const std::vector<StoredTensor>& tensors) {
  const auto make_field = [&](std::string_view name, const auto& get_entry) {
    std::vector<std::string> entries;
    entries.reserve(tensors.size());
    for (const StoredTensor& tensor : tensors)
      entries.push_back(text::concat(get_entry(tensor.spec)));
    return text::concat(',', name, "=(string)\"", text::join(entries, ","), '"');
  };
  const TensorSpec& first = tensors[0].spec;
  std::string caps = first.layout.is_dense() ? "other/tensors" : "other/x-tiled-tensors";
  caps += make_field("types", [](const TensorSpec& spec) { return spec.type; });
  caps += make_field("dimensions", [](const TensorSpec& spec) {
    std::vector<int64_t> dimensions(spec.shape.begin(), spec.shape.end());
    std::ranges::reverse(dimensions);
    return text::join(dimensions, ":");
  });
  if (!first.layout.is_unspecified())
    caps += make_field("layout", [](const TensorSpec& spec) { return spec.layout; });
  if (!first.quantization.has_scale()) return caps;
  return caps + make_field("scale", [](auto& spec) { return spec.quantization.scale(0); }) +
         make_field("zero-point", [](auto& spec) { return spec.quantization.zero_point(0); });
}

void time_case(const DecoderCase& entry, bool is_cold) {
  const DecoderJob job = entry.make_job();
  job.run();
  const ElementRunner element(job.launch_line, make_tensor_caps(job.inputs));
  const auto buffer = gst::own(gst_buffer_new());
  for (const StoredTensor& input : job.inputs)
    gst_buffer_append_memory(buffer.get(), wrap_memory(input.memory->bytes()));
  // Only argmax has an output that takes time to write.
  const std::span<std::byte> output =
      job.outputs.size() == 1 ? job.outputs[0].memory->bytes() : std::span<std::byte>();
  std::vector<std::function<void()>> works{
      [&] { element.push_buffer(gst_buffer_ref(buffer.get())); }, job.run,
      [&] {
        for (const std::span<const std::byte> scores : job.scores) run_memory_pass(scores, output);
      }};
  const std::array peers{make_library_peer(job, entry.peer), entry.peer == DecoderPeer::joined_nms
                                                                 ? make_gstreamer_peer(job)
                                                                 : nullptr};
  for (const auto& peer : peers) {
    if (peer) works.push_back(peer);
  }
  const auto evict = [&] {
    for (const StoredTensor& input : job.inputs) evict_from_caches(input.memory->bytes());
  };
  const std::vector<double> times =
      is_cold ? measure_min_cold_times(works, 0.5, evict) : measure_min_times(works, 0.5);
  std::print("| {} | {:.1f} | {:.1f} | {:.1f} | {:.2f} |", entry.name, times[0], times[1], times[2],
             times[1] / times[2]);
  for (size_t index = 3; const auto& peer : peers)
    std::print(" {} |", peer ? std::format("{:.1f}", times[index++]) : "-");
  std::println();
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) try {
  using namespace tessera;
  bench::load_plugin();
  std::vector<std::string_view> filters(argv + 1, argv + argc);
  const bool is_cold = std::erase(filters, "--cold") > 0;
  std::println(
      "| work, in microseconds | element | API | floor | API / floor | library | yolov8tensordec "
      "|");
  std::println("|---|---|---|---|---|---|---|");
  for (const bench::DecoderCase& entry : bench::list_decoder_cases(filters))
    bench::time_case(entry, is_cold);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
