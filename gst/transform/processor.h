// The transform base class, as an element sees it. An element is its properties, its caps and a
// function that creates a Processor. TransformElement negotiates, maps, allocates and reports.
#pragma once

#include <gst/base/gstbasetransform.h>
#include <gst/video/video.h>

#include "caps/negotiation.h"
#include "core/element_type.h"
#include "core/thread_pool.h"
#include "tessera/ops/plan.h"

namespace tessera::gst {

/// An element may list these. The base class applies them to its input or output.
namespace property {
extern const Property<Layout> input_layout;
extern const Property<GstVideoOrientationMethod> video_direction;
extern const Property<bool> flat;
/// Every transform has this one.
extern const Property<int> n_threads;
}  // namespace property

/// All that a Processor may depend on.
struct ProcessorConfig {
  const Settings& settings;
  const InputStream& input;
  const DownstreamHints& downstream_hints;

  /// From n-threads.
  int get_max_parts() const;
};

/// One output buffer to fill. Everything is mapped, and its size has been checked.
struct BufferContext {
  GstBaseTransform* element;
  GstBuffer* input_buffer;
  /// It has the input's timestamps and metas already.
  GstBuffer* output_buffer;
  /// Below Processor::count_outputs().
  size_t index;
  /// Null unless the input is video.
  const FrameView* frame;
  /// One for each of Processor::input_sizes and Processor::output_sizes.
  std::span<const std::span<std::byte>> inputs;
  std::span<const std::span<std::byte>> outputs;
  std::span<std::byte> workspace;
  ThreadPool& thread_pool;

  /// The memory of InputStream::get_tensor().
  std::span<const std::byte> get_tensor() const {
    return frame ? frame->plane(0).memory : inputs[0];
  }

  /// Calls the op's run(plan, arguments..., workspace, part) for each of the Plan's parts.
  template <typename Plan, typename... Arguments>
  void run_plan(const Plan& plan, const Arguments&... arguments) const {
    thread_pool.run(plan.parts(), [&](Part part) { run(plan, arguments..., workspace, part); });
  }
};

/// What an element does to each buffer, until the caps, the crop or a property changes.
class Processor {
 public:
  Processor() = default;
  /// Fills in the fields from `plan`.
  explicit Processor(const ops::PlanBase& plan);
  virtual ~Processor() = default;

  /// Called once, with the negotiated caps. It may set `output_sizes`, or throw an Error.
  virtual void set_output_caps(const GstCaps* /*caps*/) {}
  /// Called once for each input, before process_buffer(). For none, the base class sends a gap.
  virtual size_t count_outputs(GstBuffer* /*input*/) { return 1; }
  /// Called after count_outputs(), for a warning to post.
  virtual std::optional<std::string> take_warning() { return {}; }
  /// The warning for a stream whose inputs all had no output.
  virtual std::string describe_empty_stream() const { return {}; }
  /// May throw an Error.
  virtual void process_buffer(const BufferContext& context) = 0;

  StreamDescription output;
  /// Unused for video.
  std::vector<size_t> input_sizes;
  std::vector<size_t> output_sizes;
  size_t workspace_bytes = 0;
  /// For the log.
  std::vector<std::string_view> kernel_names;
  /// Whether `backend=auto` should try the MLA.
  bool is_for_mla = false;
  /// Whether the output's bytes are the input's.
  bool is_identity = false;
  /// Whether the input's geometry meta would be wrong for the output.
  bool drops_geometry = false;
  /// Is sent downstream before the first output.
  std::optional<ModelInfo> model_info;
};

/// For an op with one tensor in and one out.
template <typename Plan>
class TensorProcessor : public Processor {
 public:
  explicit TensorProcessor(Plan plan) : Processor(plan), plan_(std::move(plan)) {}

  void process_buffer(const BufferContext& context) override {
    context.run_plan(plan_, plan_.input_view(context.get_tensor()),
                     plan_.output_view(context.outputs[0]));
  }

 private:
  Plan plan_;
};

struct TransformSpec {
  /// Throws an Error for a setting that is wrong whatever the caps are. `config` has no input.
  void (*validate_config)(const ProcessorConfig& config) = nullptr;
  /// Throws an Error that names what is wrong with `config`.
  std::unique_ptr<Processor> (*create_processor)(const ProcessorConfig& config);
  /// As SuggestInput; `hints` have a shape. Upstream is told to prefer the result.
  std::optional<TensorSpec> (*suggest_input)(const Settings& settings,
                                             const DownstreamHints& hints) = nullptr;
  /// Whether the Processor depends on InputStream::image_size and InputStream::model.
  bool reads_model_context = false;
  /// Whether it resizes video, so that the output's size is free.
  bool resizes = false;
  /// Whether the settings determine the output for any input.
  bool (*has_fixed_output)(const Settings& settings) = nullptr;
  /// Whether a source that can give colour should, even if it lists grey first.
  bool (*prefers_color)(const Settings& settings) = nullptr;
};

/// Adds the properties backend, active-backend, dma-heap, max-buffers, n-threads and dropped.
bool register_transform(GstPlugin* plugin, ElementInfo info, const TransformSpec& spec);

}  // namespace tessera::gst
