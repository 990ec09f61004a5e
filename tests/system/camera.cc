// A real V4L2 driver and real heaps: runs inside in-vm.

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "descriptors.h"
#include "memory/map.h"
#include "pipeline.h"
#include "simulated_mla.h"
#include "support/usage.h"

namespace tessera::test {
namespace {

using gst::own;
using gst::Owned;

/// Shows who reads a frame: its pages fault until their first reader has been noted.
class PageFaultProbe {
 public:
  explicit PageFaultProbe(GstBuffer* frame) {
    for (guint i = 0; i < gst_buffer_n_memory(frame); ++i) {
      GstMemory* memory = gst_buffer_peek_memory(frame, i);
      // While this map lasts, every other gets the same address.
      maps_.emplace_back(memory, GST_MAP_READ);
      pages_.emplace_back(maps_.back().bytes().data() - memory->offset, memory->maxsize);
    }
    // The first backtrace loads a library, which a signal handler must not.
    void* unused = nullptr;
    backtrace(&unused, 1);
    current = this;
    struct sigaction action{};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &usual_);
    for (const auto pages : pages_) mprotect(pages.data(), pages.size(), PROT_NONE);
  }
  ~PageFaultProbe() {
    for (const auto pages : pages_) mprotect(pages.data(), pages.size(), PROT_READ | PROT_WRITE);
    sigaction(SIGSEGV, &usual_, nullptr);
  }

  bool others_read() const { return other_reads_ > 0; }
  bool only_kernels_read() const { return kernel_reads_ > 0 && !others_read(); }

 private:
  static void on_fault(int, siginfo_t* fault, void*) {
    const auto* address = static_cast<std::byte*>(fault->si_addr);
    const auto pages = std::ranges::find_if(current->pages_, [&](std::span<std::byte> pages) {
      return address >= pages.data() && address < pages.data() + pages.size();
    });
    if (pages == current->pages_.end() || mprotect(pages->data(), pages->size(), PROT_READ) != 0) {
      std::abort();
    }
    // Past this handler and libc is the reader: a kernel, or a library of GStreamer's that copies.
    void* stack[8];
    bool in_kernels = false;
    for (void* code : std::span(stack, backtrace(stack, 8)).subspan(1)) {
      Dl_info library{};
      const std::string_view file = dladdr(code, &library) != 0 ? library.dli_fname : "";
      in_kernels = file.ends_with("libgsttessera.so");
      if (!file.ends_with("libc.so.6")) break;
    }
    ++(in_kernels ? current->kernel_reads_ : current->other_reads_);
  }

  static inline PageFaultProbe* current = nullptr;
  std::vector<gst::Map> maps_;
  std::vector<std::span<std::byte>> pages_;
  struct sigaction usual_{};
  std::atomic<int> kernel_reads_ = 0;
  std::atomic<int> other_reads_ = 0;
};

/// Watches the frames that go into the element after the caps filter "camera".
struct ReadProbe {
  struct Frame {
    Owned<GstBuffer> copy;
    guint memories = 0;
    bool is_dmabuf = true;
    bool was_read_in_place = false;
  };

  explicit ReadProbe(Pipeline& pipeline) {
    const auto from = own(gst_element_get_static_pad(pipeline["camera"], "src"));
    input = own(gst_pad_get_peer(from.get()));
    const auto output = own(gst_element_get_static_pad(GST_PAD_PARENT(input.get()), "src"));
    gst_pad_add_probe(input.get(), GST_PAD_PROBE_TYPE_BUFFER, before, this, nullptr);
    gst_pad_add_probe(output.get(), GST_PAD_PROBE_TYPE_BUFFER, after, this, nullptr);
  }

  static GstPadProbeReturn before(GstPad*, GstPadProbeInfo* probe, void* data) {
    auto& self = *static_cast<ReadProbe*>(data);
    self.held = gst::ref(GST_PAD_PROBE_INFO_BUFFER(probe));
    Frame frame{own(gst_buffer_copy_deep(self.held.get())), gst_buffer_n_memory(self.held.get())};
    for (guint i = 0; i < frame.memories; ++i) {
      GstMemory* memory = gst_buffer_peek_memory(self.held.get(), i);
      frame.is_dmabuf &=
          gst_is_dmabuf_memory(memory) && is_real_dmabuf(gst_dmabuf_memory_get_fd(memory));
    }
    if (frame.is_dmabuf) self.fault_probe.emplace(self.held.get());
    self.frames.push_back(std::move(frame));
    return GST_PAD_PROBE_OK;
  }

  static GstPadProbeReturn after(GstPad*, GstPadProbeInfo*, void* data) {
    auto& self = *static_cast<ReadProbe*>(data);
    self.frames.back().was_read_in_place =
        self.fault_probe && self.fault_probe->only_kernels_read();
    self.fault_probe.reset();
    self.held.reset();
    return GST_PAD_PROBE_OK;
  }

  Owned<GstPad> input;
  Owned<GstBuffer> held;
  std::optional<PageFaultProbe> fault_probe;
  std::vector<Frame> frames;
};

struct Route {
  int device;
  std::string mode;
  std::string format;
  std::string op;
  std::string memory;
  /// Whether the camera's caps have the memory:DMABuf feature, and with it DMA_DRM.
  bool drm = false;
};

const std::string size = ",width=320,height=180";

/// Returns how many fds a frame had.
guint check(const Route& route) {
  constexpr int count = 3;
  const std::string line = text::concat(
      "v4l2src num-buffers=", count, " device=/dev/video", route.device, " io-mode=", route.mode,
      " ! capsfilter name=camera caps=\"video/x-raw",
      route.drm ? "(memory:DMABuf),format=DMA_DRM,drm-format=" : ",format=", route.format, size,
      "\" ! ", route.op, ' ', route.memory);
  Pipeline camera(line, false);
  ReadProbe read_probe(camera);
  camera.play();
  const auto tensors = camera.pull_and_hold(count);
  const auto caps = own(gst_caps_make_writable(gst_pad_get_current_caps(read_probe.input.get())));
  camera.stop();

  gst_caps_set_features(caps.get(), 0, nullptr);
  gst_caps_set_simple(caps.get(), "format", G_TYPE_STRING, route.format.c_str(), nullptr);
  gst_structure_remove_field(gst_caps_get_structure(caps.get(), 0), "drm-format");
  Pipeline host("appsrc name=source format=time ! " + route.op + " backend=host");
  gst_app_src_set_caps(GST_APP_SRC(host["source"]), caps.get());
  for (int i = 0; i < count; ++i) {
    ReadProbe::Frame& frame = read_probe.frames.at(i);
    EXPECT(frame.is_dmabuf, line);
    EXPECT(frame.was_read_in_place, line);
    EXPECT(is_real_dmabuf(fd_of(tensors[i].get())), line);
    gst_app_src_push_buffer(GST_APP_SRC(host["source"]), frame.copy.release());
    EXPECT(to_bytes(tensors[i].get()) == to_bytes(host.pull_buffer().get()), line);
  }
  return read_probe.frames[0].memories;
}

constexpr const char* memories[] = {"backend=dmabuf dma-heap=system",
                                    "backend=dmabuf dma-heap=udmabuf", "backend=mla"};

TEST(each_op_reads_the_camera_in_place_and_writes_to_each_heap) {
  simulated_mla::configure_faults({});
  for (const char* op : ops) {
    int iteration = 0;
    for (const int device : {0, 1}) {
      for (const char* mode : {"dmabuf", "dmabuf-import"}) {
        check({device, mode, "RGB", op, memories[iteration++ % 3]});
      }
    }
  }
  EXPECT(simulated_mla::statistics().violations.empty());
}

TEST(planes_are_read_in_place_from_one_fd_or_several) {
  simulated_mla::configure_faults({});
  guint most = 0;
  for (const char* op : {ops[0], ops[3]}) {
    for (const int device : {0, 1}) {
      for (const char* mode : {"dmabuf", "dmabuf-import"}) {
        for (const char* format : {"NV12", "I420", "YUY2"}) {
          most = std::max(most, check({device, mode, format, op, memories[0]}));
        }
      }
    }
  }
  EXPECT(most > 1, "no frame came in several fds");
}

TEST(page_fault_probe_detects_copy) {
  const auto frame =
      Pipeline("v4l2src io-mode=dmabuf ! video/x-raw,format=NV12" + size).pull_buffer();
  const PageFaultProbe fault_probe(frame.get());
  to_bytes(frame.get());
  EXPECT(fault_probe.others_read() && !fault_probe.only_kernels_read());
}

TEST(dma_drm_frames_are_read_in_place) {
  // v4l2src has had these caps since 1.26.
  guint major = 0, minor = 0, micro = 0, nano = 0;
  gst_version(&major, &minor, &micro, &nano);
  if (minor < 26) skip_test("this v4l2src has no DMA_DRM caps");
  for (const int device : {0, 1}) {
    for (const char* op : {ops[0], ops[3]})
      check({device, "dmabuf", "NV12", op, memories[0], true});
  }
}

TEST(only_a_camera_that_imports_is_offered_a_pool) {
  for (const std::string mode : {"mmap", "dmabuf-import"}) {
    Pipeline pipeline(text::concat("v4l2src io-mode=", mode, " ! video/x-raw,format=NV12", size,
                                   " ! queue ! preproc"));
    pipeline.pull();
    const std::string listing = dmabuf_listing();
    EXPECT((listing.find("system") != std::string::npos) == (mode != "mmap"), mode, listing);
  }
}

TEST(the_count_of_fds_is_steady) {
  for (const char* mode : {"dmabuf", "dmabuf-import"}) {
    {
      Pipeline pipeline(text::concat("v4l2src io-mode=", mode, " ! video/x-raw,format=NV12", size,
                                     " ! ", ops[0], " backend=dmabuf max-buffers=3"));
      const auto count_when_full = [&] {
        for (int frame = 0; frame < 30; ++frame) pipeline.pull();
        const auto all = pipeline.pull_and_hold(3);
        return count_descriptors();
      };
      const int64_t first = count_when_full();
      EXPECT(count_when_full() == first, mode);
    }
    // Not the count of all fds: GStreamer 1.22.0's v4l2src leaves some of its own at each stop.
    expect_no_dmabufs();
  }
}

TEST(cameras_of_different_sizes_share_batches_and_get_their_own_tensors_back) {
  constexpr std::array frame_counts{3, 9};
  constexpr std::array modes{"format=YUY2,width=320,height=180",
                             "format=NV12,width=640,height=360"};
  std::string line = "tensorbatch name=op backend=dmabuf dma-heap=system ! tensorunbatch name=u";
  for (const int device : {0, 1}) {
    line += text::concat(" v4l2src io-mode=dmabuf device=/dev/video", device,
                         " num-buffers=", frame_counts[device], " ! video/x-raw,", modes[device],
                         " ! preproc width=64 height=64 ! tee name=t", device, " ! op.sink_",
                         device, " t", device, ". ! queue ! appsink sync=false name=before", device,
                         " u.src_", device, " ! queue ! appsink sync=false name=after", device);
  }
  Pipeline pipeline(line + " fakesrc num-buffers=0");
  for (const int device : {0, 1}) {
    const auto pull = [&](const char* name) {
      return own(gst_app_sink_try_pull_sample(
          GST_APP_SINK(pipeline[text::concat(name, device).c_str()]), 100 * GST_SECOND));
    };
    for (int frame = 0; frame < frame_counts[device]; ++frame) {
      const auto before = pull("before");
      const auto after = pull("after");
      pipeline.throw_bus_error();
      EXPECT(before && after, "camera ", device, ", frame ", frame);
      GstBuffer* const expected = gst_sample_get_buffer(before.get());
      GstBuffer* const actual = gst_sample_get_buffer(after.get());
      EXPECT(actual->pts == expected->pts && to_bytes(actual) == to_bytes(expected));
      EXPECT(is_real_dmabuf(gst_dmabuf_memory_get_fd(gst_buffer_peek_memory(actual, 0))));
    }
    EXPECT(!pull("after"), "camera ", device);
  }
}

}  // namespace
}  // namespace tessera::test
