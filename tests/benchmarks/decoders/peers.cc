#include "peers.h"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>

#include "element.h"
#include "tessera/ops/detessdequant.h"

#ifdef TESSERA_HAS_OPENCV_DNN
#include <opencv2/dnn.hpp>
#endif
#ifdef TESSERA_HAS_TENSOR_META
#include <gst/analytics/analytics.h>
#endif

namespace tessera::bench {
namespace {

template <typename T = float>
std::span<const T> get_values(const StoredTensor& tensor) {
  return ConstTensorView(tensor.spec, tensor.memory->bytes()).get_values<T>();
}

/// Returns the best class.
std::function<int()> make_partial_sort(const StoredTensor& input) {
  const std::span<const float> logits = get_values(input);
  return [logits, scores = std::vector<float>(logits.size()),
          classes = std::vector<int>(logits.size())]() mutable {
    const float maximum = std::ranges::max(logits);
    float sum = 0;
    for (size_t i = 0; i < logits.size(); ++i) sum += scores[i] = std::exp(logits[i] - maximum);
    for (float& score : scores) score /= sum;
    std::ranges::iota(classes, 0);
    std::partial_sort(classes.begin(), classes.begin() + 5, classes.end(),
                      [&](int a, int b) { return scores[a] > scores[b]; });
    return classes[0];
  };
}

#ifdef TESSERA_HAS_OPENCV_DNN
constexpr float threshold = 0.25F;

struct ClassCandidates {
  std::vector<cv::Rect2d> boxes;
  std::vector<float> scores;
};

/// Returns the box count.
int suppress_with_opencv(const std::map<int64_t, ClassCandidates>& classes) {
  size_t count = 0;
  std::vector<int> kept;
  for (const auto& [class_id, candidates] : classes) {
    cv::dnn::NMSBoxes(candidates.boxes, candidates.scores, threshold, 0.7F, kept);
    count += kept.size();
  }
  return std::min<int>(count, 300);
}

[[gnu::target_clones("default", "avx2")]] void update_maxima(const float* __restrict scores,
                                                             int64_t count, int class_id,
                                                             float* __restrict maxima,
                                                             int* __restrict classes) {
  for (int64_t cell = 0; cell < count; ++cell) {
    const int mask = -static_cast<int>(scores[cell] > maxima[cell]);
    classes[cell] = (class_id & mask) | (classes[cell] & ~mask);
    maxima[cell] = std::max(scores[cell], maxima[cell]);
  }
}

int decode_joined_head(const StoredTensor& head) {
  const float* const values = get_values(head).data();
  const int64_t count = head.spec.shape[2];
  std::vector<float> maxima(count);
  std::vector<int> best(count);
  for (int channel = 4; channel < head.spec.shape[1]; ++channel)
    update_maxima(values + channel * count, count, channel, maxima.data(), best.data());
  std::map<int64_t, ClassCandidates> classes;
  for (int64_t cell = 0; cell < count; ++cell) {
    if (maxima[cell] <= threshold) continue;
    const float width = values[2 * count + cell];
    const float height = values[3 * count + cell];
    ClassCandidates& candidates = classes[best[cell]];
    candidates.boxes.emplace_back(values[cell] - width / 2, values[count + cell] - height / 2,
                                  width, height);
    candidates.scores.push_back(maxima[cell]);
  }
  return suppress_with_opencv(classes);
}

[[gnu::target_clones("default", "avx2")]] int count_hits(std::span<const float> scores) {
  int count = 0;
  for (const float score : scores) count += score > threshold;
  return count;
}

/// `heads` are the NHWC bins and scores of each level.
int decode_raw_heads(const std::vector<StoredTensor>& heads) {
  std::map<int64_t, ClassCandidates> classes;
  for (size_t level = 0; level < 3; ++level) {
    const float* const bins = get_values(heads[2 * level]).data();
    const std::span<const float> all_scores = get_values(heads[2 * level + 1]);
    const Shape& shape = heads[2 * level + 1].spec.shape;
    for (int64_t cell = 0; cell < shape[1] * shape[2]; ++cell) {
      const std::span<const float> scores = all_scores.subspan(cell * shape[3], shape[3]);
      if (count_hits(scores) == 0) continue;
      std::array<float, 4> sides{};
      for (int side = 0; side < 4; ++side) {
        float sum = 0;
        for (int bin = 0; bin < 16; ++bin) {
          const float weight = std::exp(bins[cell * 64 + side * 16 + bin]);
          sum += weight;
          sides[side] += weight * bin;
        }
        sides[side] /= sum;
      }
      const auto best = std::ranges::max_element(scores);
      const auto [y, x] = std::div(cell, shape[2]);
      const double stride = 8 << level;
      ClassCandidates& candidates = classes[best - scores.begin()];
      candidates.boxes.emplace_back((x + 0.5 - sides[0]) * stride, (y + 0.5 - sides[1]) * stride,
                                    (sides[0] + sides[2]) * stride, (sides[1] + sides[3]) * stride);
      candidates.scores.push_back(*best);
    }
  }
  return suppress_with_opencv(classes);
}

std::function<int()> make_dequantizing_decoder(const DecoderJob& job) {
  DecoderJob dequantize{{}, job.inputs};
  ops::detessdequant::Params params{};
  for (const StoredTensor& input : job.inputs) params.inputs.push_back(input.spec);
  bind_plan(dequantize, ops::detessdequant::Plan(params),
            [](auto& plan, auto& in, auto& out, auto workspace) { run(plan, in, out, workspace); });
  return [dequantize] {
    dequantize.run();
    return decode_raw_heads(dequantize.outputs);
  };
}
#endif

}  // namespace

std::function<void()> make_library_peer(const DecoderJob& job, DecoderPeer peer) {
  std::function<int()> decode;
  if (peer == DecoderPeer::partial_sort) decode = make_partial_sort(job.inputs[0]);
#ifdef TESSERA_HAS_OPENCV_DNN
  if (peer == DecoderPeer::joined_nms)
    decode = [&job] { return decode_joined_head(job.inputs[0]); };
  if (peer == DecoderPeer::tiled_nms) decode = make_dequantizing_decoder(job);
#endif
  if (!decode) return {};
  const int expected = get_values<int32_t>(job.outputs[0])[0];
  if (const int result = decode(); result != expected)
    throw_error("the peer's box count or best class is ", result, ", not ", expected);
  return decode;
}

std::function<void()> make_gstreamer_peer([[maybe_unused]] const DecoderJob& job) {
#ifdef TESSERA_HAS_TENSOR_META
  if (!gst::own(gst_element_factory_find("yolov8tensordec"))) return {};
  const StoredTensor& head = job.inputs[0];
  const Shape& shape = head.spec.shape;
  // It does not start without a label for each class.
  const std::filesystem::path labels =
      std::filesystem::canonical("/proc/self/exe").parent_path() / "labels.txt";
  std::ofstream(labels) << text::join(std::vector<std::string>(shape[1] - 4, "object"), "\n")
                        << '\n';
  const auto runner = std::make_shared<ElementRunner>(
      "yolov8tensordec box-confidence-threshold=0.25 class-confidence-threshold=0.25 "
      "max-detections=300 label-file=" +
          labels.string(),
      text::concat("video/x-raw,format=RGB,width=640,height=640,framerate=0/"
                   "1,tensors=(structure)[tensorgroups,"
                   "yolo-v8-out=(/uniquelist){(caps)[tensor/strided,tensor-id=yolo-v8-out,dims=<1,",
                   shape[1], ',', shape[2], ">,dims-order=col-major,type=float32]};]"));
  return [runner, &head] {
    GstBuffer* const data = gst_buffer_new();
    gst_buffer_append_memory(data, wrap_memory(head.memory->bytes()));
    std::vector<gsize> dimensions(head.spec.shape.begin(), head.spec.shape.end());
    GstTensor** const tensors = g_new(GstTensor*, 1);
    tensors[0] = gst_tensor_new_simple(g_quark_from_static_string("yolo-v8-out"),
                                       GST_TENSOR_DATA_TYPE_FLOAT32, data,
                                       GST_TENSOR_DIM_ORDER_COL_MAJOR, 3, dimensions.data());
    GstBuffer* const frame = gst_buffer_new();
    gst_tensor_meta_set(gst_buffer_add_tensor_meta(frame), 1, tensors);
    runner->push_buffer(frame);
  };
#else
  return {};
#endif
}

}  // namespace tessera::bench
