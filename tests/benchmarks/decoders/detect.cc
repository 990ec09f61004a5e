// Times all of detect but its model, beside its parts and its peers, and times track. All threads
// share one core.
#include <gst/video/video.h>
#include <sched.h>

#include <print>
#include <semaphore>

#include "../timing.h"
#include "element.h"
#include "peers.h"

#ifdef TESSERA_HAS_OPENCV_DNN
#include <opencv2/dnn.hpp>
#include <opencv2/imgproc.hpp>
#endif

namespace tessera::bench {
namespace {

constexpr char head_caps[] =
    "other/tensors,format=static,types=float32,dimensions=(string)8400:84:1";

/// A detect whose runtime outputs `head` at no cost.
class DetectRunner {
 public:
  DetectRunner(const std::string& frame_caps, std::span<std::byte> head)
      : head_(head),
        runner_(text::concat("detect runtime=\"capssetter join=false replace=true caps=", head_caps,
                             "\" preproc::width=640 preproc::height=640 preproc::layout=NCHW"),
                frame_caps, [&] { finished_.release(); }) {
    const auto runtime = gst::own(gst_bin_get_by_name(GST_BIN(runner_.get_element()), "infer"));
    gst_pad_add_probe(gst::own(gst_element_get_static_pad(runtime.get(), "src")).get(),
                      GST_PAD_PROBE_TYPE_BUFFER, replace_tensor, this, nullptr);
  }

  void run(GstBuffer* frame) {
    runner_.push_buffer(frame);
    finished_.acquire();
  }

 private:
  static GstPadProbeReturn replace_tensor(GstPad*, GstPadProbeInfo* info, void* self) {
    const auto input = gst::own(GST_PAD_PROBE_INFO_BUFFER(info));
    GstBuffer* output = gst_buffer_new();
    gst_buffer_copy_into(output, input.get(), GST_BUFFER_COPY_METADATA, 0, -1);
    gst_buffer_append_memory(output, wrap_memory(static_cast<DetectRunner*>(self)->head_));
    info->data = output;
    return GST_PAD_PROBE_OK;
  }

  std::span<std::byte> head_;
  std::binary_semaphore finished_{0};
  ElementRunner runner_;
};

GstBuffer* wrap_buffer(std::span<std::byte> bytes) {
  static GstClockTime pts = 0;
  GstBuffer* buffer = gst_buffer_new();
  gst_buffer_append_memory(buffer, wrap_memory(bytes));
  GST_BUFFER_PTS(buffer) = pts += 33 * GST_MSECOND;
  return buffer;
}

std::string make_frame_caps(int width, int height) {
  return text::concat("video/x-raw,format=NV12,framerate=30/1,pixel-aspect-ratio=1/1,width=", width,
                      ",height=", height);
}

std::function<void()> make_opencv_peer([[maybe_unused]] const DecoderJob& job,
                                       [[maybe_unused]] std::span<std::byte> pixels,
                                       [[maybe_unused]] int width, [[maybe_unused]] int height) {
#ifdef TESSERA_HAS_OPENCV_DNN
  cv::setNumThreads(1);
  return [=, decode = make_library_peer(job, DecoderPeer::joined_nms), rgb = cv::Mat(),
          blob = cv::Mat()]() mutable {
    cv::cvtColor(cv::Mat(height * 3 / 2, width, CV_8U, pixels.data()), rgb, cv::COLOR_YUV2RGB_NV12);
    cv::dnn::blobFromImage(rgb, blob, 1 / 255.0, {640, 640});
    decode();
  };
#else
  return {};
#endif
}

void time_detect(const DecoderCase& entry, int width, int height) {
  const DecoderJob job = entry.make_job();
  job.run();
  const std::span<std::byte> head = job.inputs[0].memory->bytes();
  std::vector<std::byte> pixels(static_cast<size_t>(width) * height * 3 / 2, std::byte{100});
  const std::string caps = make_frame_caps(width, height);
  DetectRunner detect(caps, head);
  const ElementRunner preproc("preproc width=640 height=640 layout=NCHW", caps);
  const ElementRunner boxdec("boxdec input-size=640x640", head_caps);
  std::vector<std::function<void()>> works{[&] { detect.run(wrap_buffer(pixels)); },
                                           [&] {
                                             preproc.push_buffer(wrap_buffer(pixels));
                                             boxdec.push_buffer(wrap_buffer(head));
                                           }};
  std::array peers{make_opencv_peer(job, pixels, width, height), make_gstreamer_peer(job)};
  std::optional<ElementRunner> scaler;
  if (peers[1]) {
    // Upstream converts to float inside its inference element, so that is left out.
    scaler.emplace(
        "videoconvertscale ! capsfilter "
        "caps=video/x-raw,format=RGB,width=640,height=640,pixel-aspect-ratio=1/1",
        caps);
    peers[1] = [&, decode = peers[1]] {
      scaler->push_buffer(wrap_buffer(pixels));
      decode();
    };
  }
  std::ranges::copy_if(peers, std::back_inserter(works),
                       [](const auto& peer) { return bool{peer}; });
  const std::vector<double> times = measure_min_times(works, 2);
  std::print("| NV12 {}x{}, {} | {:.0f} | {:.0f} | {:.2f} |", width, height, entry.name, times[0],
             times[1], times[0] / times[1]);
  for (size_t index = 2; const auto& peer : peers)
    std::print(" {} |", peer ? std::format("{:.0f}", times[index++]) : "-");
  std::println();
}

void time_track(int object_count) {
  const ElementRunner track("track", make_frame_caps(3840, 2160));
  const ElementRunner identity("identity", make_frame_caps(3840, 2160));
  std::array<std::byte, 1> pixels{};
  const auto make_frame = [&] {
    GstBuffer* frame = wrap_buffer(pixels);
    for (int index = 0; index < object_count; ++index)
      gst_buffer_add_video_region_of_interest_meta(frame, "person", index % 40 * 90,
                                                   index / 40 * 80, 40, 60);
    return frame;
  };
  const std::vector<double> times = measure_min_times(
      {[&] { track.push_buffer(make_frame()); }, [&] { identity.push_buffer(make_frame()); }}, 0.5);
  std::println("| {} | {:.1f} |", object_count, times[0] - times[1]);
}

}  // namespace
}  // namespace tessera::bench

int main() try {
  using namespace tessera;
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus);
  sched_setaffinity(0, sizeof(cpus), &cpus);
  bench::load_plugin();
  std::println(
      "| work, in microseconds | detect | preproc + boxdec | ratio | OpenCV | GStreamer |");
  std::println("|---|---|---|---|---|---|");
  for (const std::string_view scene : {"real heads, float32", "3000 candidates, float32"}) {
    for (const bench::DecoderCase& entry : bench::list_decoder_cases({&scene, 1})) {
      for (const auto& [width, height] : {std::pair{640, 480}, {1920, 1080}, {3840, 2160}})
        bench::time_detect(entry, width, height);
    }
  }
  std::println("\n| objects | track, in microseconds |\n|---|---|");
  for (const int object_count : {10, 100, 1000}) bench::time_track(object_count);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
