// Hands each frame's tensor to a runtime by its fd, turns the runtime's output back into floats,
// and prints a box in the frame's own pixels.
//
//   camera "v4l2src io-mode=dmabuf" mla
//   camera "videotestsrc pattern=ball num-buffers=30" dmabuf

#include <gst/allocators/allocators.h>
#include <gst/app/app.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>

namespace {

constexpr int side = 320;

struct Stop {
  void operator()(GstElement* pipeline) const {
    gst_element_set_state(pipeline, GST_STATE_NULL);
    gst_object_unref(pipeline);
  }
};
using Pipeline = std::unique_ptr<GstElement, Stop>;

Pipeline launch(const std::string& description) {
  g_autoptr(GError) error = nullptr;
  Pipeline pipeline(gst_parse_launch(description.c_str(), &error));
  if (error != nullptr) throw std::runtime_error(error->message);
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  return pipeline;
}

/// Null at the end of the stream.
GstSample* pull(const Pipeline& pipeline) {
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline.get()), "sink");
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline.get());
  while (true) {
    GstSample* sample = gst_app_sink_try_pull_sample(GST_APP_SINK(sink), 100 * GST_MSECOND);
    if (sample != nullptr) return sample;
    const bool has_ended = gst_app_sink_is_eos(GST_APP_SINK(sink));
    if (g_autoptr(GstMessage) message = gst_bus_pop_filtered(bus, GST_MESSAGE_ERROR)) {
      g_autoptr(GError) error = nullptr;
      gst_message_parse_error(message, &error, nullptr);
      throw std::runtime_error(error->message);
    }
    if (has_ended) return nullptr;
  }
}

/// A runtime would import the fd and run a model. This one's output is its input.
GstBuffer* run_model(int fd, size_t bytes) {
  void* input = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fd, 0);
  dma_buf_sync sync{DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ};
  if (input == MAP_FAILED || TEMP_FAILURE_RETRY(ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync)) != 0) {
    throw std::runtime_error("cannot read the tensor");
  }
  GstBuffer* output = gst_buffer_new_memdup(input, bytes);
  sync.flags = DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ;
  TEMP_FAILURE_RETRY(ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync));
  munmap(input, bytes);
  return output;
}

/// Prints the box around whatever is bright, as a detector's box would be.
void print_box(GstBuffer* result) {
  int left = side, top = side, right = 0, bottom = 0;
  GstMapInfo map;
  if (!gst_buffer_map(result, &map, GST_MAP_READ)) throw std::runtime_error("cannot map a tensor");
  const auto* values = reinterpret_cast<const float*>(map.data);
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      if (values[y * side + x] < 0.75F) continue;
      left = std::min(left, x);
      top = std::min(top, y);
      right = std::max(right, x + 1);
      bottom = std::max(bottom, y + 1);
    }
  }
  gst_buffer_unmap(result, &map);
  if (right == 0) return;

  GstCustomMeta* geometry = gst_buffer_get_custom_meta(result, "TesseraGeometryMeta");
  const GValue* matrix = gst_structure_get_value(gst_custom_meta_get_structure(geometry), "matrix");
  const auto to_frame = [&](guint row, int x, int y) {
    const auto at = [&](guint i) {
      return g_value_get_double(gst_value_array_get_value(matrix, row * 3 + i));
    };
    return at(0) * x + at(1) * y + at(2);
  };
  std::printf("%" GST_TIME_FORMAT " (%.0f, %.0f)-(%.0f, %.0f)\n",
              GST_TIME_ARGS(GST_BUFFER_PTS(result)), to_frame(0, left, top), to_frame(1, left, top),
              to_frame(0, right, bottom), to_frame(1, right, bottom));
}

void run(const std::string& source, const std::string& backend) {
  const std::string size = std::to_string(side);
  const Pipeline before =
      launch(source + " ! preproc width=" + size + " height=" + size +
             " channel-order=gray type=int8 layout=mla:32x160x1 backend=" + backend +
             " ! appsink name=sink max-buffers=2 sync=false");
  const Pipeline after =
      launch("appsrc name=source format=time ! detessdequant ! appsink name=sink sync=false");
  g_autoptr(GstElement) results = gst_bin_get_by_name(GST_BIN(after.get()), "source");

  while (g_autoptr(GstSample) sample = pull(before)) {
    GstBuffer* tensor = gst_sample_get_buffer(sample);
    GstMemory* memory = gst_buffer_peek_memory(tensor, 0);
    if (!gst_is_dmabuf_memory(memory)) throw std::runtime_error(backend + " gave no DMA-buf");
    GstBuffer* output = run_model(gst_dmabuf_memory_get_fd(memory), memory->size);

    // The timestamps and the geometry meta go round the runtime.
    gst_buffer_copy_into(output, tensor, GST_BUFFER_COPY_METADATA, 0, -1);
    // With a real model, `detessdequant model=` describes the output, and no caps are needed.
    gst_app_src_set_caps(GST_APP_SRC(results), gst_sample_get_caps(sample));
    gst_app_src_push_buffer(GST_APP_SRC(results), output);

    g_autoptr(GstSample) result = pull(after);
    print_box(gst_sample_get_buffer(result));
  }
}

}  // namespace

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  if (argc != 3) {
    std::fputs("usage: camera SOURCE mla|dmabuf\n", stderr);
    return 2;
  }
  try {
    run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "camera: %s\n", error.what());
    return 1;
  }
}
