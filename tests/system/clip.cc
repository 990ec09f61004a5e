// The main job, typed as a user would, on a clip of photographs.

#include <gst/video/video.h>

#include <filesystem>
#include <fstream>

#include "pipeline.h"
#include "support/reference_preproc.h"
#include "support/reference_tensor.h"
#include "support/suite.h"

namespace tessera::test {
namespace {

using gst::own;
namespace fs = std::filesystem;

constexpr const char* photos[] = {"astronaut.png", "chelsea.png", "coffee.png"};

void launch(const std::string& line) {
  int status = -1;
  g_spawn_command_line_sync(("gst-launch-1.0 -q " + line).c_str(), nullptr, nullptr, &status,
                            nullptr);
  EXPECT(status == 0, line);
}

void make_clip(const fs::path& directory) {
  std::string line =
      "concat name=photos ! videoconvert ! videoscale add-borders=false ! "
      "video/x-raw,format=I420,width=1920,height=1080,pixel-aspect-ratio=1/1 ! jpegenc ! "
      "avimux ! filesink location=clip.avi";
  for (const char* photo : photos) {
    fs::create_symlink(directory / photo, photo);
    line +=
        text::concat(" filesrc location=", photo,
                     " ! pngdec ! imagefreeze num-buffers=1 ! video/x-raw,framerate=1/1 ! photos.");
  }
  launch(line);
}

std::vector<double> expected_levels(GstSample* sample) {
  GstVideoInfo info;
  GstVideoFrame frame;
  EXPECT(gst_video_info_from_caps(&info, gst_sample_get_caps(sample)));
  EXPECT(info.colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_BT601);
  EXPECT(gst_video_frame_map(&frame, &info, gst_sample_get_buffer(sample), GST_MAP_READ));
  const FrameSpec spec{
      .format = &pixel_format(GST_VIDEO_INFO_NAME(&info)),
      .width = info.width,
      .height = info.height,
      .colorimetry = {.matrix = Colorimetry::Matrix::bt601,
                      .full_range = info.colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255,
                      .cosited_x = (info.chroma_site & GST_VIDEO_CHROMA_SITE_H_COSITED) != 0}};
  std::vector<FrameView::Plane> planes;
  for (int i = 0; i < spec.format->plane_count(); ++i) {
    const int64_t stride = frame.info.stride[i];
    planes.push_back(
        {std::span(static_cast<std::byte*>(frame.data[i]), stride * spec.rows(i)), stride});
  }
  auto levels =
      reference::preproc_levels({.input = spec, .width = 640, .height = 640}, {spec, planes});
  gst_video_frame_unmap(&frame);
  return levels;
}

TEST(the_main_job_matches_the_reference) {
  const std::string data = get_test_data_path("yunet");
  const fs::path directory = fs::absolute(data);
  const fs::path work = own(g_dir_make_tmp("tessera-XXXXXX", nullptr)).get();
  fs::current_path(work);
  make_clip(directory);
  launch(
      "filesrc location=clip.avi ! decodebin ! preproc width=640 height=640 type=int8 "
      "layout=mla:32x128x3 ! filesink location=tensors.bin");

  const TensorSpec spec{{1, 640, 640, 3}, Type::int8, Layout::parse("mla:32x128x3")};
  std::vector<char> tensor(spec.requirements().bytes);
  EXPECT(fs::file_size("tensors.bin") == std::size(photos) * tensor.size());
  std::ifstream tensors("tensors.bin", std::ios::binary);
  Pipeline frames("filesrc location=clip.avi ! avidemux ! jpegdec");
  for (const char* photo : photos) {
    tensors.read(tensor.data(), std::ssize(tensor));
    const std::vector<double> codes =
        reference::read_values(spec, std::as_bytes(std::span(tensor)));
    const std::vector<double> levels = expected_levels(frames.pull().get());
    // The border is exact, and would flatter the mean.
    reference::Deviation deviation;
    for (size_t i = 0; i < levels.size(); ++i) {
      const size_t row = i / (640 * 3);
      if (row >= 140 && row < 500) {
        deviation.add(codes[i] + 128 - levels[i]);
      } else {
        EXPECT(codes[i] + 128 == levels[i]);
      }
    }
    std::printf("%s: worst %.2f, mean %.3f, bias %.3f levels\n", photo, deviation.worst,
                deviation.mean(), deviation.bias());
    EXPECT(deviation.is_within_tolerance(), photo);
  }
  fs::remove_all(work);
}

}  // namespace
}  // namespace tessera::test
