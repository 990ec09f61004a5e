// Tensors cross to another process with no copy, and keep their geometry. GStreamer 1.24 and later.

#include <sys/wait.h>

#include <filesystem>
#include <thread>

#include "descriptors.h"
#include "pipeline.h"

namespace tessera::test {
namespace {

using gst::own;

const std::string job = text::concat(
    "videotestsrc pattern=smpte75 ! video/x-raw,format=NV12,width=192,height=108 ! ", ops[0]);

/// The child sends until it is killed.
struct Sender {
  Sender() {
    if (child != 0) return;
    const std::string line = job + " backend=dmabuf ! unixfdsink socket-path=" + socket;
    gst_element_set_state(gst_parse_launch(line.c_str(), nullptr), GST_STATE_PLAYING);
    while (true) pause();
  }
  ~Sender() {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    std::filesystem::remove_all(directory.get());
  }

  gst::Owned<char> directory = own(g_dir_make_tmp("tessera-XXXXXX", nullptr));
  std::string socket = text::concat(directory.get(), "/socket");
  pid_t child = fork();
};

TEST(a_dmabuf_and_its_geometry_reach_another_process) {
  const Sender sender;
  // The receiver needs the plugin loaded to know the meta, which this does.
  const auto local = Pipeline(job + " backend=host").pull_buffer();
  while (!std::filesystem::exists(sender.socket)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  const auto remote = Pipeline("unixfdsrc socket-path=" + sender.socket).pull_buffer();
  EXPECT(to_bytes(remote.get()) == to_bytes(local.get()));

  const auto geometry = [](GstBuffer* buffer) {
    GstCustomMeta* meta = gst_buffer_get_custom_meta(buffer, "TesseraGeometryMeta");
    EXPECT(meta != nullptr);
    return gst_custom_meta_get_structure(meta);
  };
  EXPECT(gst_structure_is_equal(geometry(remote.get()), geometry(local.get())));
  EXPECT(is_real_dmabuf(fd_of(remote.get())));
}

TEST(a_camera_in_another_process_joins_a_batch) {
  const Sender sender;
  const auto local = Pipeline(job + " backend=host").pull_buffer();
  while (!std::filesystem::exists(sender.socket)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  Pipeline server("unixfdsrc socket-path=" + sender.socket +
                  " ! b.sink_4 tensorbatch name=b batch-size=2 ! tensorunbatch name=u u.src_4");
  const auto remote = server.pull_buffer();
  EXPECT(to_bytes(remote.get()) == to_bytes(local.get()));
  EXPECT(gst_buffer_get_custom_meta(remote.get(), "TesseraGeometryMeta") != nullptr);
}

}  // namespace
}  // namespace tessera::test
