// The cost of tensorbatch and tensorunbatch for each frame, and the cameras that one core serves.
// Every thread runs on one core, and times are the process's CPU time.
//
//   batching-benchmark [SIDE CAMERAS | uint8 | float32]    one row only, for a profiler

#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <ctime>
#include <deque>
#include <functional>
#include <print>
#include <random>
#include <thread>

#include "core/owned.h"
#include "core/type_name.h"
#include "memory/non_temporal_copy.h"
#include "meta/geometry_meta.h"
#include "tessera/tensor/error.h"
#include "tessera/tensor/text.h"

const char tessera::gst::plugin_type_prefix[] = "TesseraBenchmark";

namespace tessera::bench {
namespace {

using gst::own;
using gst::Owned;
using Buffer = Owned<GstBuffer>;

/// The least CPU time of a call, in microseconds, for each of `works`. They take turns.
std::vector<double> measure_cpu_times(const std::vector<std::function<void()>>& works) {
  std::vector<double> times(works.size(), INFINITY);
  for (int round = 0; round < 12; ++round) {
    for (size_t index = 0; index < works.size(); ++index) {
      const std::clock_t start = std::clock();
      works[index]();
      times[index] = std::min(times[index], 1e6 * (std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  return times;
}

/// It is aligned as a pool's buffers are. memcpy is several times slower for some other addresses.
Buffer make_noise(size_t size) {
  std::vector<uint8_t> bytes(size);
  std::ranges::generate(bytes, std::minstd_rand());
  GstAllocationParams params{};
  params.align = 63;
  Buffer buffer = own(gst_buffer_new_allocate(nullptr, size, &params));
  gst_buffer_fill(buffer.get(), 0, bytes.data(), size);
  return buffer;
}

/// For system memory, whose address outlasts the mapping.
template <typename T = uint8_t>
T* get_data(GstBuffer* buffer) {
  GstMapInfo map;
  gst_buffer_map(buffer, &map, GST_MAP_READ);
  T* const data = reinterpret_cast<T*>(map.data);
  gst_buffer_unmap(buffer, &map);
  return data;
}

/// A launch line, with pads of our own at its ends.
class Graph {
 public:
  using Consumer = std::function<void(Buffer)>;

  explicit Graph(const std::string& launch) {
    Owned<GError> error;
    pipeline_ = gst::ref(gst_parse_launch(launch.c_str(), std::out_ptr(error)));
    if (error) throw_error(error->message);
  }
  ~Graph() { gst_element_set_state(pipeline_.get(), GST_STATE_NULL); }

  GstPad* add_input(const std::string& element, const std::string& pad) {
    GstPad* input = add_pad(GST_PAD_SRC);
    gst_pad_link(input, find_pad(element, pad).get());
    return input;
  }

  GstPad* add_output(const std::string& element, const std::string& pad, Consumer consume) {
    GstPad* output = add_pad(GST_PAD_SINK);
    gst_pad_set_chain_function_full(
        output,
        [](GstPad* sink, GstObject*, GstBuffer* buffer) {
          (*static_cast<Consumer*>(sink->chaindata))(own(buffer));
          return GST_FLOW_OK;
        },
        &consumers_.emplace_back(std::move(consume)), nullptr);
    gst_pad_set_event_function(output, [](GstPad*, GstObject*, GstEvent* event) -> gboolean {
      return own(event) != nullptr;
    });
    gst_pad_link(find_pad(element, pad).get(), output);
    return output;
  }

  void play() { gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING); }

 private:
  GstPad* add_pad(GstPadDirection direction) {
    GstPad* pad = pads_.emplace_back(gst::ref(gst_pad_new(nullptr, direction))).get();
    gst_pad_set_active(pad, TRUE);
    return pad;
  }

  Owned<GstPad> find_pad(const std::string& element_name, const std::string& name) {
    const auto element = own(gst_bin_get_by_name(GST_BIN(pipeline_.get()), element_name.c_str()));
    GstPad* pad = gst_element_get_static_pad(element.get(), name.c_str());
    return own(pad != nullptr ? pad : gst_element_request_pad_simple(element.get(), name.c_str()));
  }

  std::deque<Consumer> consumers_;
  std::vector<Owned<GstPad>> pads_;
  Owned<GstElement> pipeline_;
};

void start_stream(GstPad* pad, const std::string& caps) {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_push_event(pad, gst_event_new_stream_start("camera"));
  gst_pad_push_event(pad, gst_event_new_caps(own(gst_caps_from_string(caps.c_str())).get()));
  gst_pad_push_event(pad, gst_event_new_segment(&segment));
}

/// Pushes each camera's buffer in turn, and waits for all the outputs.
struct Cameras {
  std::vector<GstPad*> pads;
  std::vector<Buffer> buffers;
  std::atomic<size_t> pending_count = 0;

  void count_output() {
    if (--pending_count == 0) pending_count.notify_one();
  }

  void run(size_t round_count) {
    pending_count = round_count * pads.size();
    for (size_t index = 0; index < round_count * pads.size(); ++index) {
      const size_t camera = index % pads.size();
      if (gst_pad_push(pads[camera], gst_buffer_ref(buffers[camera].get())) != GST_FLOW_OK)
        throw_error("a push failed; run with GST_DEBUG=2");
    }
    while (const size_t count = pending_count) pending_count.wait(count);
  }
};

/// Wakes another thread and waits for its reply, `count` times.
void switch_threads(size_t count) {
  std::mutex mutex;
  std::condition_variable condition;
  size_t turn = 0;
  const auto alternate = [&](size_t first_turn) {
    for (size_t own_turn = first_turn; own_turn < 2 * count; own_turn += 2) {
      std::unique_lock lock(mutex);
      condition.wait(lock, [&] { return turn == own_turn; });
      ++turn;
      lock.unlock();
      condition.notify_one();
    }
  };
  const std::jthread other(alternate, 1);
  alternate(0);
}

double get_heap_mib() { return (mallinfo2().uordblks + mallinfo2().hblkhd) / 1048576.0; }

void print_frame_cost(int side, int camera_count) {
  const size_t bytes = size_t{3} * side * side;
  // A run takes about 10 ms or more, so that its cold start is negligible.
  const size_t round_count = (side > 500 ? 1024 : 4096) / camera_count;
  Cameras cameras;
  for (int index = 0; index < camera_count; ++index) {
    cameras.buffers.push_back(make_noise(bytes));
    gst::set_geometry_meta(
        cameras.buffers.back().get(),
        {1920, 1080, side, side, 0, 1, {-1}, {3, 0, 0, 0, 3, -420}, {0, 0, side, side}});
  }
  const Buffer batch_buffer = make_noise(bytes * camera_count);
  uint8_t* const batch = get_data(batch_buffer.get());
  const double heap_before = get_heap_mib();
  Graph graph("tensorbatch name=batch timeout=10000 ! tensorunbatch name=unbatch");
  for (int index = 0; index < camera_count; ++index) {
    cameras.pads.push_back(graph.add_input("batch", text::concat("sink_", index)));
    graph.add_output("unbatch", text::concat("src_", index),
                     [&](Buffer) { cameras.count_output(); });
  }
  graph.play();
  for (GstPad* pad : cameras.pads)
    start_stream(pad, std::format("other/tensors,types=int8,dimensions=3:{0}:{0}:1", side));
  std::vector<const uint8_t*> sources;
  sources.reserve(camera_count);
  for (const Buffer& buffer : cameras.buffers) sources.push_back(get_data(buffer.get()));
  const auto copy = [&] {
    for (size_t index = 0; index < round_count * camera_count; ++index) {
      const size_t camera = index % camera_count;
      std::memcpy(&batch[camera * bytes], sources[camera], bytes);
      asm volatile("" : : "r"(batch) : "memory");
    }
  };
  constexpr size_t switch_count = 500;
  const auto times = measure_cpu_times(
      {[&] { cameras.run(round_count); }, copy, [] { switch_threads(switch_count); }});
  const double frame_count = round_count * camera_count;
  std::println("| {0}x{0}x3 | {1} | {2:.1f} | {3:.1f} | {4:.1f} | {5:.1f} | {6:.2f} |", side,
               camera_count, times[0] / frame_count, times[1] / frame_count,
               1.2 * times[1] / frame_count + 3, times[2] / switch_count / camera_count,
               get_heap_mib() - heap_before);
}

// The whole job: 1080p NV12 to YOLOv8's input, and its output to boxes.

constexpr int job_camera_count = 16;
constexpr int cell_count = 8400;
constexpr int class_count = 80;
constexpr int object_count = 20;
constexpr size_t input_pixels = size_t{640} * 640;
constexpr size_t head_values = size_t{4 + class_count} * cell_count;
constexpr char frame_caps[] =
    "video/x-raw,format=NV12,width=1920,height=1080,framerate=30/1,pixel-aspect-ratio=1/1";

/// In every image, five cells see each object. An 8-bit code is 255 times the value.
template <typename T>
Buffer make_heads() {
  const float unit = std::is_integral_v<T> ? 255 : 1;
  std::vector<T> heads(job_camera_count * head_values);
  for (size_t image = 0; image < job_camera_count; ++image) {
    for (int candidate = 0; candidate < 5 * object_count; ++candidate) {
      const int object = candidate / 5;
      T* const cell = &heads[image * head_values + size_t{80} * candidate];
      for (int row = 0; const float value : {0.1F + 0.04F * object, 0.5F, 0.03F, 0.1F})
        cell[row++ * cell_count] = value * unit;
      cell[(4 + object) * cell_count] = (0.5F + 0.1F * (candidate % 5)) * unit;
    }
  }
  return own(gst_buffer_new_memdup(heads.data(), heads.size() * sizeof(T)));
}

/// No stock element decodes boxes. This is an application's loop, in the order that vectorises.
template <typename T>
size_t count_boxes(const T* heads) {
  std::array<T, cell_count> best{};
  for (int row = 4; row < 4 + class_count; ++row) {
    for (int cell = 0; cell < cell_count; ++cell)
      best[cell] = std::max(best[cell], heads[row * cell_count + cell]);
  }
  struct Box {
    float score, x, y, width, height;
    int label;
  };
  std::vector<Box> candidates;
  for (int cell = 0; cell < cell_count; ++cell) {
    const auto read = [&](int row) -> float { return heads[row * cell_count + cell]; };
    if (best[cell] <= (std::is_integral_v<T> ? 63.75F : 0.25F)) continue;
    int label = 0;
    while (read(4 + label) != best[cell]) ++label;
    candidates.push_back({read(4 + label), read(0), read(1), read(2), read(3), label});
  }
  std::ranges::sort(candidates, std::greater(), &Box::score);
  std::vector<Box> kept;
  for (const Box& box : candidates) {
    const auto suppresses = [&](const Box& other) {
      const auto overlap = [](float a, float a_size, float b, float b_size) {
        return std::max(0.0F, std::min(a + a_size / 2, b + b_size / 2) -
                                  std::max(a - a_size / 2, b - b_size / 2));
      };
      const float area = overlap(box.x, box.width, other.x, other.width) *
                         overlap(box.y, box.height, other.y, other.height);
      return box.label == other.label &&
             area > 0.7F * (box.width * box.height + other.width * other.height - area);
    };
    if (std::ranges::none_of(kept, suppresses)) kept.push_back(box);
  }
  return kept.size();
}

void check_box_count(size_t count) {
  if (count != object_count) g_error("%zu boxes were decoded, not %d", count, object_count);
}

void read_bytes(const void* data, size_t size) {
  const auto* const bytes = static_cast<const uint8_t*>(data);
  uint8_t combined = 0;
  for (size_t index = 0; index < size; index += 64) combined |= bytes[index];
  asm volatile("" : : "r"(combined));
}

/// The job's memory accesses with no arithmetic and no copy: it reads each cache line that the
/// results depend on, and writes the batch without reading it.
template <typename T>
void access_job_memory(const Cameras& cameras, std::span<T> batch, const T* heads) {
  constexpr size_t row_bytes = 1920;
  const std::vector<std::byte> cached_rows(input_pixels * 3 / 20, std::byte{1});
  for (size_t index = 0; index < job_camera_count; ++index) {
    const uint8_t* const frame = get_data(cameras.buffers[index].get());
    // At a third of the size, a bilinear filter samples every third row of Y, and all of UV.
    for (size_t row = 1; row < 1080; row += 3) read_bytes(frame + row * row_bytes, row_bytes);
    read_bytes(frame + 1080 * row_bytes, 540 * row_bytes);
    const auto image =
        std::as_writable_bytes(batch.subspan(index * input_pixels * 3, input_pixels * 3));
    for (size_t offset = 0; offset < image.size(); offset += cached_rows.size())
      gst::copy_non_temporal(&image[offset], cached_rows.data(), cached_rows.size());
  }
  for (size_t index = 0; index < job_camera_count; ++index)
    read_bytes(heads + index * head_values + 4 * cell_count, class_count * cell_count * sizeof(T));
}

void start_cameras(Graph& graph, Cameras& cameras) {
  for (int index = 0; index < job_camera_count; ++index) {
    cameras.pads.push_back(graph.add_input(text::concat("input", index), "sink"));
    cameras.buffers.push_back(make_noise(1920 * 1080 * 3 / 2));
  }
  graph.play();
  for (GstPad* pad : cameras.pads) start_stream(pad, frame_caps);
}

/// `stock_chain` ends in an element that is given its caps.
template <typename T>
void print_camera_count(const char* stock_chain) {
  constexpr bool is_float = std::is_floating_point_v<T>;
  const Buffer heads = make_heads<T>();
  std::string launch =
      "tensorbatch name=batch timeout=10000 boxdec name=decode format=yolov8 "
      "scores=probabilities box-units=normalized ! tensorunbatch name=unbatch";
  std::string stock_launch;
  for (int index = 0; index < job_camera_count; ++index) {
    launch += std::format(" preproc name=input{0} width=640 height=640 {1} ! batch.sink_{0}", index,
                          is_float ? "type=float32 layout=NCHW" : "type=uint8 layout=NHWC");
    stock_launch += std::format(
        " identity name=input{0} ! {1} ! capsfilter name=output{0} caps=video/x-raw,format=RGB,"
        "width=640,height=640,pixel-aspect-ratio=1/1",
        index, stock_chain);
  }

  // In place of a model, each batch's meta goes on with the same heads.
  Cameras cameras;
  Graph graph(launch);
  GstPad* model_output = graph.add_input("decode", "sink");
  graph.add_output("batch", "src", [&](Buffer batch) {
    GstBuffer* output = gst_buffer_copy(heads.get());
    gst_buffer_copy_into(output, batch.get(), GST_BUFFER_COPY_META, 0, -1);
    gst_pad_push(model_output, output);
  });
  for (int index = 0; index < job_camera_count; ++index) {
    graph.add_output("unbatch", text::concat("src_", index), [&](Buffer boxes) {
      int32_t count = 0;
      gst_buffer_extract(boxes.get(), 0, &count, sizeof count);
      check_box_count(count);
      cameras.count_output();
    });
  }
  start_cameras(graph, cameras);
  start_stream(model_output, std::format("other/tensors,dimensions={}:{}:{},types={}", cell_count,
                                         4 + class_count, job_camera_count,
                                         is_float ? "float32" : "uint8,scale=0.00392157"));

  Cameras stock_cameras;
  std::vector<T> batch(job_camera_count * input_pixels * 3);
  Graph stock_graph(stock_launch);
  for (int index = 0; index < job_camera_count; ++index) {
    stock_graph.add_output(text::concat("output", index), "src", [&, index](Buffer frame) {
      const uint8_t* __restrict pixels = get_data(frame.get());
      T* __restrict image = &batch[index * input_pixels * 3];
      if constexpr (is_float) {
        for (size_t pixel = 0; pixel < input_pixels; ++pixel) {
          for (size_t channel = 0; channel < 3; ++channel)
            image[channel * input_pixels + pixel] = pixels[3 * pixel + channel] * (1 / 255.0F);
        }
      } else {
        std::memcpy(image, pixels, 3 * input_pixels);
      }
      check_box_count(count_boxes(get_data<T>(heads.get()) + index * head_values));
      stock_cameras.count_output();
    });
  }
  start_cameras(stock_graph, stock_cameras);

  constexpr int round_count = 2;
  const auto access_memory = [&] {
    for (int round = 0; round < round_count; ++round)
      access_job_memory<T>(cameras, batch, get_data<T>(heads.get()));
  };
  std::vector<double> times = measure_cpu_times(
      {[&] { cameras.run(round_count); }, [&] { stock_cameras.run(round_count); }, access_memory});
  for (double& time : times) time /= round_count * job_camera_count;
  const auto count_streams = [](double time) { return 1e6 / 30 / time; };
  std::println("| {} | {:.1f} | `{}` | {:.1f} | {:.1f}x | {:.0f} | {:.0f} | {:.2f} |",
               is_float ? "float32 NCHW" : "uint8 NHWC", count_streams(times[0]), stock_chain,
               count_streams(times[1]), times[1] / times[0], times[0], times[2],
               times[0] / times[2]);
}

constexpr std::array stock_chains{"videoscale ! videoconvert", "videoconvert ! videoscale"};

void print_tables() {
  std::println(
      "| tensor | cameras | us a frame | one copy | 1.2 copies + 3 us | thread switches | heap, "
      "MiB |");
  std::println("|---|---|---|---|---|---|---|");
  for (const int side : {640, 224, 32}) {
    for (const int camera_count : {1, 4, 16, 64}) print_frame_cost(side, camera_count);
  }
  std::println(
      "\n| model input | 1080p30 streams | stock elements | their streams | ratio | us a frame | "
      "memory floor | ratio to it |");
  std::println("|---|---|---|---|---|---|---|---|");
  for (const char* stock_chain : stock_chains) {
    print_camera_count<uint8_t>(stock_chain);
    print_camera_count<float>(stock_chain);
  }
}

void print_selected_rows(const std::vector<std::string_view>& arguments) {
  if (arguments.empty()) return print_tables();
  if (arguments[0] == "uint8") return print_camera_count<uint8_t>(stock_chains[0]);
  if (arguments[0] == "float32") return print_camera_count<float>(stock_chains[0]);
  print_frame_cost(text::parse_integer(arguments[0], "SIDE"),
                   text::parse_integer(arguments.back(), "CAMERAS"));
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) try {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  sched_setaffinity(0, sizeof cores, &cores);
  gst_init(&argc, &argv);
  // Loading the plugin registers the geometry meta.
  if (!tessera::gst::own(gst_plugin_load_by_name("tessera")))
    tessera::throw_error("the tessera plugin is not in GST_PLUGIN_PATH");
  tessera::bench::print_selected_rows({argv + 1, argv + argc});
} catch (const std::exception& error) {
  g_printerr("%s\n", error.what());
  return 1;
}
