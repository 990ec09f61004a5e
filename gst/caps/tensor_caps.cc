#include "caps/tensor_caps.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/structure.h"
#include "tessera/tensor/compare.h"
#include "tessera/tensor/limits.h"

namespace tessera::gst {
namespace {

/// The values of one entry, which ':' separates.
template <typename T>
std::vector<T> parse_entry(std::vector<T> (*parse)(std::string_view, std::string_view, char),
                           std::string_view entry, std::string_view field) {
  std::vector<T> values = parse(entry, field, ':');
  if (values.empty()) throw_error("the caps' ", field, " '", entry, "' has no values");
  return values;
}

Shape parse_dimensions(std::string_view text) {
  std::vector<int64_t> extents = parse_entry(text::parse_integers, text, "dimensions");
  // NNStreamer's filters may pad a shape with outer axes of 1, up to rank 16.
  while (extents.size() > Shape::max_dimensions && extents.back() == 1) extents.pop_back();
  std::ranges::reverse(extents);
  return Shape(extents);
}

std::string format_dimensions(const Shape& shape) {
  return text::join(
      std::vector(std::reverse_iterator(shape.end()), std::reverse_iterator(shape.begin())), ":");
}

// A name may hold the comma that separates names, so that and the percent sign are percent-encoded.
std::string escape_name(std::string_view name) {
  // So is what reading would trim from its ends.
  const std::string_view kept = text::trim(name);
  std::string escaped;
  for (const char& c : name) {
    const bool is_plain = c != ',' && c != '%' && &c >= kept.begin() && &c < kept.end();
    escaped += is_plain ? std::string(1, c) : own(g_strdup_printf("%%%02X", guchar(c))).get();
  }
  return escaped;
}

std::string unescape_name(std::string_view name) {
  const auto plain = own(g_uri_unescape_segment(name.begin(), name.end(), nullptr));
  return plain ? plain.get() : std::string(name);
}

/// A caps field with one entry for each tensor. An entry is empty where it does not apply.
struct Field {
  const char* name;
  void (*read)(std::string_view entry, TensorFields& tensor);
  std::string (*write)(const TensorSpec& tensor);
  /// Such a field may separate its entries with '.', and may not give one entry for all tensors.
  bool is_required = false;
};

// clang-format off
constexpr std::array<Field, 11> fields{{
    {"dimensions",
     [](auto entry, auto& tensor) { tensor.shape = parse_dimensions(entry); },
     [](auto& tensor) { return format_dimensions(tensor.shape); }, true},
    {"types",
     [](auto entry, auto& tensor) { tensor.type = parse_type(entry); },
     [](auto& tensor) { return text::concat(tensor.type); }, true},
    {"layout",
     [](auto entry, auto& tensor) { tensor.layout = Layout::parse(entry); },
     [](auto& tensor) { return tensor.layout.to_string(); }},
    {"scale",
     [](auto entry, auto& tensor) { tensor.scales = parse_entry(text::parse_reals, entry, "scale"); },
     [](auto& tensor) { return text::join(tensor.quantization.scales, ":"); }},
    {"zero-point",
     [](auto entry, auto& tensor) {
       tensor.zero_points = parse_entry(text::parse_integers, entry, "zero-point");
     },
     [](auto& tensor) { return text::join(tensor.quantization.zero_points, ":"); }},
    {"channel-axis",
     [](auto entry, auto& tensor) { tensor.channel_axis = entry; },
     [](auto& tensor) {
       return tensor.quantization.per_channel() ? text::concat(tensor.quantization.axis) : "";
     }},
    {"channel-order",
     [](auto entry, auto& tensor) { tensor.channel_order = parse_channel_order(entry); },
     [](auto& tensor) { return tensor.picture ? text::concat(tensor.picture->channel_order) : ""; }},
    {"mean",
     [](auto entry, auto& tensor) { tensor.mean = parse_entry(text::parse_reals, entry, "mean"); },
     [](auto& tensor) { return tensor.picture ? text::join(tensor.picture->mean, ":") : ""; }},
    {"std",
     [](auto entry, auto& tensor) { tensor.std = parse_entry(text::parse_reals, entry, "std"); },
     [](auto& tensor) { return tensor.picture ? text::join(tensor.picture->std, ":") : ""; }},
    {"source-depth",
     [](auto entry, auto& tensor) {
       tensor.source_depth = std::clamp<int64_t>(text::parse_integer(entry, "source-depth"), 1, 64);
     },
     [](auto& tensor) {
       const int depth = tensor.picture.value_or(Picture()).source_depth;
       return depth > 8 ? text::concat(depth) : "";
     }},
    {"names",
     [](auto entry, auto& tensor) { tensor.name = unescape_name(entry); },
     [](auto& tensor) { return escape_name(tensor.name); }},
}};
// clang-format on

std::string make_template_caps(std::initializer_list<const char*> media,
                               std::string_view common_fields) {
  std::vector<std::string> structures;
  for (const char* memory : {"", "(memory:DMABuf)"}) {
    for (const char* name : media) structures.push_back(text::concat(name, memory, common_fields));
  }
  return text::join(structures, "; ");
}

/// Lower case, with no separators and no plural ending.
std::string simplify_field_name(std::string_view name) {
  std::string simplified = text::lower(name);
  std::erase_if(simplified, [](char c) { return c == '-' || c == '_'; });
  if (simplified.ends_with('s')) simplified.pop_back();
  return simplified;
}

/// Rejects a field that would be ignored, but was probably meant as one of ours.
void check_field_name(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> other_spellings[] = {
      {"num_tensors", "num_tensors"},
      {"format", "format"},
      {"framerate", "framerate"},
      {"dims", "dimensions"},
      {"shape", "dimensions"},
      {"width", "dimensions"},
      {"height", "dimensions"},
      {"dtype", "types"},
      {"multiplier", "scale"},
      {"channel-scales", "scale"},
      {"channel-zero-points", "zero-point"},
      {"stddev", "std"}};
  if (std::ranges::contains(fields, name, &Field::name)) return;
  const std::string simplified = simplify_field_name(name);
  const auto check = [&](std::string_view spelling, std::string_view correct) {
    if (name != correct && simplified == simplify_field_name(spelling)) {
      throw_error("tensor caps have no field '", name, "'; use '", correct, "'");
    }
  };
  for (const Field& field : fields) check(field.name, field.name);
  for (const auto& [spelling, correct] : other_spellings) check(spelling, correct);
}

/// NNStreamer's caps of one tensor, as those of several.
Owned<GstStructure> convert_single_tensor_caps(const GstStructure* caps) {
  auto converted = own(gst_structure_copy(caps));
  gst_structure_set_name(converted.get(), dense_media);
  for (const auto& [singular, plural] : {std::pair("dimension", "dimensions"), {"type", "types"}}) {
    if (const GValue* value = gst_structure_get_value(caps, singular)) {
      gst_structure_set_value(converted.get(), plural, value);
      gst_structure_remove_field(converted.get(), singular);
    }
  }
  return converted;
}

void check_readable(const GstStructure* caps) {
  for (int i = 0; i < gst_structure_n_fields(caps); ++i) {
    check_field_name(gst_structure_nth_field_name(caps, i));
  }
  const std::string format = get_field_text(caps, "format").value_or("static");
  if (text::lower(text::trim(format)) != "static") {
    throw_error("tensors of format=", format, " are not supported; only format=static is");
  }
  if (const auto strides = get_field_text(caps, "strides")) {
    throw_error("tensor caps with strides=", *strides,
                " are not supported; a layout such as NHW16wC ", "describes padded rows");
  }
  if (gst_structure_has_field_typed(caps, "dimensions", G_TYPE_DOUBLE)) {
    throw_error("GStreamer read dimensions=", *get_field_text(caps, "dimensions"),
                " as a real number; write dimensions=(string)A.B");
  }
}

void resize_fields(int64_t count, std::vector<TensorFields>& tensors) {
  if (count < 1 || count > limits::tensors_per_buffer) {
    throw_error("num_tensors is ", count, ", outside the limits of 1 to ",
                limits::tensors_per_buffer, " tensors a buffer");
  }
  tensors.resize(count);
}

Quantization get_quantization(const TensorFields& tensor, const TensorSpec& spec) {
  Quantization quantization{.scales = {tensor.scales.begin(), tensor.scales.end()}};
  for (const int64_t zero_point : tensor.zero_points) {
    if (!std::in_range<int32_t>(zero_point))
      throw_error("zero-point ", zero_point, " is out of range");
    quantization.zero_points.push_back(zero_point);
  }
  if (quantization.per_channel()) {
    quantization.axis = spec.find_axis(tensor.channel_axis.value_or("C"), "channel-axis");
  }
  return quantization;
}

std::optional<Picture> get_picture(const TensorFields& tensor, const TensorSpec& spec) {
  if (!tensor.channel_order && tensor.mean.empty() && tensor.std.empty()) return std::nullopt;
  const size_t axis = spec.axis_names().find('C');
  const bool is_gray = axis == std::string::npos || spec.shape[axis] == 1;
  return Picture{tensor.channel_order.value_or(is_gray ? ChannelOrder::gray : ChannelOrder::rgb),
                 tensor.mean, tensor.std, false, tensor.source_depth};
}

/// An empty list stands for `default_value`.
template <typename T>
bool are_equal(std::vector<T> actual, std::vector<T> expected, T default_value) {
  if (actual.size() > 1 && expected.size() > 1 && actual.size() != expected.size()) return false;
  if (actual.empty()) actual = {default_value};
  if (expected.empty()) expected = {default_value};
  return !find_channel_mismatch(actual, expected);
}

/// Whether `label` is true of `tensor`. It may add what the tensor does not know of itself.
bool is_true_of(const TensorSpec& label, const TensorSpec& tensor) {
  const Quantization& own_values = tensor.quantization;
  const Quantization& peer_values = label.quantization;
  const bool same_quantization = are_equal(own_values.scales, peer_values.scales, 1.0F) &&
                                 are_equal(own_values.zero_points, peer_values.zero_points, 0) &&
                                 (!own_values.per_channel() || !peer_values.per_channel() ||
                                  own_values.axis == peer_values.axis);
  const auto same_picture = [&](const Picture& a, const Picture& b) {
    return a.channel_order == b.channel_order && are_equal(a.mean, b.mean, 0.0) &&
           are_equal(a.std, b.std, 1.0);
  };
  return label.shape == tensor.shape && label.type == tensor.type &&
         (tensor.layout.is_unspecified() || label.layout == tensor.layout) &&
         (own_values == Quantization{} || same_quantization) &&
         (!tensor.picture || (label.picture && same_picture(*tensor.picture, *label.picture))) &&
         (tensor.name.empty() || label.name == tensor.name);
}

}  // namespace

std::string make_tensor_sink_caps(std::initializer_list<const char*> media) {
  return text::concat(make_template_caps(media, ""), "; ", single_tensor_media);
}

std::string make_tensor_src_caps(std::initializer_list<const char*> media) {
  return make_template_caps(media, ", format=static");
}

bool is_tensor_caps(const GstStructure* caps) {
  return gst_structure_has_name(caps, dense_media) || gst_structure_has_name(caps, tiled_media) ||
         gst_structure_has_name(caps, single_tensor_media);
}

std::vector<TensorFields> read_tensor_fields(const GstStructure* caps) {
  if (gst_structure_has_name(caps, single_tensor_media)) {
    return read_tensor_fields(convert_single_tensor_caps(caps).get());
  }
  check_readable(caps);
  std::vector<TensorFields> tensors;
  if (const auto count = get_field_text(caps, "num_tensors")) {
    resize_fields(text::parse_integer(*count, "num_tensors"), tensors);
  }
  for (const Field& field : fields) {
    const auto value = get_field_text(caps, field.name);
    if (!value) continue;
    const auto entries = text::split(*value, field.is_required ? ",." : ",");
    if (entries.empty()) continue;
    if (tensors.empty()) resize_fields(std::ssize(entries), tensors);
    if (entries.size() != tensors.size() && (field.is_required || entries.size() > 1)) {
      throw_error("the caps' ", field.name, " '", *value, "' describes ", entries.size(),
                  " tensors, but there are ", tensors.size(),
                  "; ',' parts tensors and ':' channels");
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      const std::string_view entry = entries[entries.size() > 1 ? i : 0];
      if (!entry.empty()) field.read(entry, tensors[i]);
    }
  }
  if (tensors.empty()) tensors.resize(1);
  return tensors;
}

std::vector<TensorSpec> read_tensor_caps(const GstStructure* caps,
                                         const std::optional<Layout>& layout) {
  const bool is_tiled = gst_structure_has_name(caps, tiled_media);
  std::vector<TensorSpec> specs;
  for (const TensorFields& tensor : read_tensor_fields(caps)) {
    if (!tensor.shape || !tensor.type) {
      throw_error("the caps ", describe(caps), " lack ", tensor.shape ? "types" : "dimensions");
    }
    const Layout stated = tensor.layout.value_or(Layout());
    if (!is_tiled && !stated.is_dense()) {
      throw_error("layout ", stated, " is not dense, so its caps must be ", tiled_media);
    }
    if (layout && !stated.is_dense() && *layout != stated) {
      throw_error("input-layout is ", *layout, ", but the input is tiled as ", stated);
    }
    TensorSpec spec{*tensor.shape, *tensor.type, layout.value_or(stated)};
    spec.quantization = get_quantization(tensor, spec);
    spec.picture = get_picture(tensor, spec);
    spec.name = tensor.name;
    spec.requirements();
    specs.push_back(std::move(spec));
  }
  if (is_tiled && std::ranges::all_of(specs, &Layout::is_unspecified, &TensorSpec::layout)) {
    throw_error("the caps ", describe(caps), " lack a layout");
  }
  return specs;
}

Owned<GstStructure> write_tensor_caps(std::span<const TensorSpec> tensors) {
  const bool is_dense = std::ranges::all_of(tensors, &Layout::is_dense, &TensorSpec::layout);
  auto caps =
      own(gst_structure_new(is_dense ? dense_media : tiled_media, "format", G_TYPE_STRING, "static",
                            "num_tensors", G_TYPE_INT, static_cast<int>(tensors.size()), nullptr));
  for (const Field& field : fields) {
    std::vector<std::string> entries;
    for (const TensorSpec& tensor : tensors) entries.push_back(field.write(tensor));
    if (std::ranges::all_of(entries, &std::string::empty)) continue;
    const auto value = own(g_utf8_make_valid(text::join(entries, ",").c_str(), -1));
    gst_structure_set(caps.get(), field.name, G_TYPE_STRING, value.get(), nullptr);
  }
  return caps;
}

Owned<GstStructure> write_tensor_caps_as(std::span<const TensorSpec> tensors,
                                         const GstStructure* peer) {
  const std::vector<TensorFields> peer_values = read_tensor_fields(peer);
  std::vector<TensorSpec> own_values(tensors.begin(), tensors.end());
  for (size_t i = 0; i < std::min(own_values.size(), peer_values.size()); ++i) {
    if (!peer_values[i].shape) continue;
    if (peer_values[i].shape->rank() < own_values[i].shape.least_rank()) return nullptr;
    own_values[i] = own_values[i].with_rank(peer_values[i].shape->rank());
  }

  Owned<GstStructure> caps = write_tensor_caps(own_values);
  if (!gst_structure_has_name(caps.get(), gst_structure_get_name(peer))) return nullptr;
  const auto copy_field = [&](const char* field) {
    const GValue* value = gst_structure_get_value(peer, field);
    if (value != nullptr && gst_value_is_fixed(value)) {
      gst_structure_set_value(caps.get(), field, value);
    }
  };
  copy_field("num_tensors");
  for (const Field& field : fields) copy_field(field.name);
  try {
    if (std::ranges::equal(read_tensor_caps(caps.get()), own_values, is_true_of)) return caps;
  } catch (const Error&) {
    // The peer's fields are valid by themselves, so they contradict `tensors`.
  }
  return nullptr;
}

}  // namespace tessera::gst
