// Caps in both directions. Strings intersect only when they are equal, and an empty answer to a
// caps query explains nothing. So the answers are loose, and negotiate_output() settles the rest.
#pragma once

#include <functional>

#include "caps/tensor_caps.h"
#include "caps/video_caps.h"
#include "core/model_info.h"
#include "tessera/tensor/decoding.h"

namespace tessera::gst {

/// Video, tensors or, with neither, bytes.
struct InputStream {
  /// With the crop and strides of the latest buffer.
  std::optional<FrameLayout> frame = {};
  std::vector<TensorSpec> tensors = {};

  // Caps do not give these. Only an element that sets TransformSpec::reads_model_context gets them.
  /// Whether a buffer has arrived, so that the next two are final.
  bool has_model_context = false;
  /// From the latest buffer's geometry meta.
  std::optional<ImageSize> image_size = {};
  ModelInfo model = {};

  /// The only tensor, or the video as one. Throws an Error if it is neither.
  TensorSpec get_tensor() const;
};

/// `layout` is the input-layout property. Throws an Error for caps that cannot be read.
InputStream read_input(const GstCaps* caps, const std::optional<Layout>& layout);

/// An output: these tensors, or else whatever downstream selects from `other_caps`.
struct StreamDescription {
  std::vector<TensorSpec> tensors = {};
  Owned<GstStructure> other_caps = {};

  /// At the framerate of `input`.
  Owned<GstStructure> to_caps(const GstStructure* input) const;
};

/// What downstream's caps require of all tensors alike. It fills in the settings that are unset.
using DownstreamHints = TensorFields;

/// Returns the shape, and the layout if known, of an input that would give what `hints` request.
using SuggestInput = std::function<std::optional<TensorSpec>(const DownstreamHints& hints)>;

/// All of `inputs` at the framerates that `downstream` accepts. Those of a suggested shape are
/// first.
Owned<GstCaps> make_upstream_caps(GstCaps* inputs, const GstCaps* downstream,
                                  const SuggestInput& suggest_input);

/// The same caps, with the formats that have colour before the grey ones.
Owned<GstCaps> order_color_first(GstCaps* inputs);

/// The first structure of `caps`, without the fields that are not fixed. With `fixates_frame`, it
/// keeps an arbitrary format and size.
Owned<GstCaps> keep_fixed_fields(const GstCaps* caps, bool fixates_frame);

struct NegotiatedOutput {
  Owned<GstCaps> caps;
  /// Those of the last call of `describe_output`, whose result the caps describe.
  DownstreamHints hints;
};

using DescribeOutput = std::function<const StreamDescription&(const DownstreamHints& hints)>;

/// Calls `describe_output` for each offer of the peer of `src_pad`, until the peer accepts the
/// result. With `has_free_size`, a size that downstream only prefers is a hint too. Throws an Error
/// that says why no offer works.
NegotiatedOutput negotiate_output(GstPad* src_pad, const GstCaps* input_caps,
                                  const DescribeOutput& describe_output,
                                  bool has_free_size = false);

}  // namespace tessera::gst
