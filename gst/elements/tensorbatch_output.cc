#include "elements/tensorbatch_output.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>

#include "caps/negotiation.h"
#include "core/batch_size_query.h"
#include "core/error.h"
#include "memory/non_temporal_copy.h"
#include "memory/pool.h"
#include "meta/image_metas.h"
#include "tessera/simd/hardware.h"

namespace tessera::gst::batch {
namespace {

/// The tensors of one of downstream's offers, each with a batch axis. Empty unless it fixes their
/// dimensions. Only their shapes and layouts are set.
std::vector<TensorSpec> read_offered_shapes(const GstStructure* offer) {
  const auto read = [&] {
    std::vector<TensorSpec> tensors;
    for (const TensorFields& fields : read_tensor_fields(offer)) {
      if (!fields.shape) return std::vector<TensorSpec>();
      tensors.push_back(
          add_batch_axis({.shape = *fields.shape, .layout = fields.layout.value_or(Layout())}));
    }
    return tensors;
  };
  // negotiate_output() reports malformed caps.
  return capture_error(read).value_or(std::vector<TensorSpec>());
}

Owned<GstCaps> query_offers(GstPad* src_pad) {
  const auto own_caps = own(gst_pad_get_pad_template_caps(src_pad));
  const auto peer_caps = own(gst_pad_peer_query_caps(src_pad, nullptr));
  return own(gst_caps_normalize(
      gst_caps_intersect_full(peer_caps.get(), own_caps.get(), GST_CAPS_INTERSECT_FIRST)));
}

/// The batch size that downstream's model or caps fix, or else `preferred`.
int64_t select_batch_size(GstPad* src_pad, const TensorSpec& image, int64_t preferred) {
  if (const std::optional<int64_t> size = query_fixed_batch_size(src_pad)) return *size;
  const Owned<GstCaps> offers = query_offers(src_pad);
  std::optional<int64_t> first;
  for (guint index = 0; index < gst_caps_get_size(offers.get()); ++index) {
    const auto tensors = read_offered_shapes(gst_caps_get_structure(offers.get(), index));
    // Before an offer of any shape, a batch of 1 is only a suggestion of the image's size.
    if (tensors.empty()) return first > 1 ? *first : preferred;
    const int64_t size = ceil_div(tensors[0].shape.elements(), image.shape.elements());
    if (size == preferred) return preferred;
    if (!first) first = size;
  }
  return first.value_or(preferred);
}

}  // namespace

InputFormat read_input_format(const GstCaps* caps) {
  InputFormat format;
  for (const TensorSpec& stated : read_tensor_caps(gst_caps_get_structure(caps, 0))) {
    const TensorSpec tensor = add_batch_axis(stated);
    if (!format.images.empty() && get_batch_size(tensor) != format.batch_size) {
      throw_error("tensor 0 has a batch size of ", format.batch_size, ", but tensor ",
                  format.images.size(), ", ", stated, ", has ", get_batch_size(tensor));
    }
    format.batch_size = get_batch_size(tensor);
    format.images.push_back(with_batch_size(tensor, 1));
    format.sizes.push_back(stated.requirements().bytes);
  }
  return format;
}

Owned<GstCaps> query_input_caps(GstPad* src_pad) {
  const Owned<GstCaps> offers = query_offers(src_pad);
  auto sized = own(gst_caps_new_empty());
  auto sizeless = own(gst_caps_new_empty());
  for (guint index = 0; index < gst_caps_get_size(offers.get()); ++index) {
    // Each image is copied, so downstream's memory feature does not apply to it.
    auto offer = own(gst_structure_copy(gst_caps_get_structure(offers.get(), index)));
    gst_structure_remove_field(offer.get(), "framerate");
    if (std::vector<TensorSpec> tensors = read_offered_shapes(offer.get()); !tensors.empty()) {
      for (TensorSpec& tensor : tensors) tensor = with_batch_size(tensor, 1);
      gst_structure_set_value(
          offer.get(), "dimensions",
          gst_structure_get_value(write_tensor_caps(tensors).get(), "dimensions"));
      sized = own(gst_caps_merge_structure(sized.release(), gst_structure_copy(offer.get())));
    }
    gst_structure_remove_field(offer.get(), "dimensions");
    sizeless = own(gst_caps_merge_structure(sizeless.release(), offer.release()));
  }
  auto dmabuf = own(gst_caps_copy(sizeless.get()));
  gst_caps_set_features_simple(dmabuf.get(), gst_caps_features_from_string("memory:DMABuf"));
  gst_caps_append(sized.get(), sizeless.release());
  gst_caps_append(sized.get(), dmabuf.release());
  return sized;
}

void BatchOutput::negotiate(const InputFormat& format, int64_t requested_size, int64_t stream_count,
                            const MemorySettings& memory) {
  format_id_ = 0;
  batch_size_ = requested_size > 0 ? requested_size
                                   : select_batch_size(src_pad_, format.images[0], stream_count);
  tensors_.clear();
  sizes_.clear();
  copies_.clear();
  for (const TensorSpec& image : format.images) {
    tensors_.push_back(with_batch_size(image, batch_size_));
    sizes_.push_back(tensors_.back().requirements().bytes);
  }
  get_copies(format);
  // The inputs occupy as much of the cache as the batch does.
  exceeds_cache_ = std::cmp_greater(2 * std::reduce(sizes_.begin(), sizes_.end()),
                                    simd::get_hardware_config().l3_bytes);

  const StreamDescription output{tensors_};
  const auto no_framerate = own(gst_caps_new_empty_simple(dense_media));
  const Owned<GstCaps> caps =
      negotiate_output(src_pad_, no_framerate.get(),
                       [&](const DownstreamHints&) -> const StreamDescription& { return output; })
          .caps;
  const auto current = own(gst_pad_get_current_caps(src_pad_));
  if (!current || !gst_caps_is_equal(current.get(), caps.get()))
    gst_pad_push_event(src_pad_, gst_event_new_caps(caps.get()));
  const auto allocation = own(gst_query_new_allocation(caps.get(), TRUE));
  gst_pad_peer_query(src_pad_, allocation.get());
  pool_.configure(memory, std::ranges::any_of(tensors_, &Layout::is_mla, &TensorSpec::layout),
                  sizes_, allocation.get());
  format_id_ = format.id;
}

const std::vector<ImageCopy>& BatchOutput::get_copies(const InputFormat& format) {
  std::vector<ImageCopy>& copies = copies_[format.batch_size];
  while (copies.size() < tensors_.size()) {
    const TensorSpec& tensor = tensors_[copies.size()];
    copies.emplace_back(with_batch_size(tensor, format.batch_size), tensor);
  }
  return copies;
}

Owned<GstBuffer> BatchOutput::share_image(const BatchImage& image) {
  GstBuffer* const input = image.input->buffer.get();
  // A sink that kept the only buffer of a pool would stop its stream.
  if (image.input->format->batch_size != 1 || may_exhaust_pool(input) ||
      !pool_.can_pass_through(input))
    return nullptr;
  if (!views_) views_.emplace();
  Owned<GstBuffer> batch = views_->acquire_view(input);
  gst_buffer_copy_into(batch.get(), input, GST_BUFFER_COPY_MEMORY, 0, -1);
  describe_images(batch.get(), {&image, 1});
  return batch;
}

void BatchOutput::fill_batch(GstBuffer* batch, std::span<const BatchImage> images) {
  MappedBuffer mapping(batch, GST_MAP_WRITE);
  for (const auto [tensor, bytes] : std::views::enumerate(mapping.map_tensors(sizes_))) {
    const bool is_contiguous = std::ranges::all_of(images, [&](const BatchImage& image) {
      return get_copies(*image.input->format)[tensor].is_contiguous();
    });
    const size_t image_bytes = bytes.size() / batch_size_;
    // Unused images are zero, and never an earlier batch's.
    const auto unused = bytes.subspan(is_contiguous ? image_bytes * images.size() : 0);
    std::memset(unused.data(), 0, unused.size());
    for (const auto [index, image] : std::views::enumerate(images)) {
      const std::byte* const source = image.input->tensors[tensor].data();
      if (is_contiguous && exceeds_cache_) {
        copy_non_temporal(&bytes[index * image_bytes], source + image.index * image_bytes,
                          image_bytes);
      } else {
        get_copies(*image.input->format)[tensor].run(source, image.index, bytes.data(), index);
      }
    }
  }
  mapping.finish();
  describe_images(batch, images);
}

void BatchOutput::describe_images(GstBuffer* batch, std::span<const BatchImage> images) {
  meta_.clear();
  meta_.batch_size = static_cast<int>(batch_size_);
  GstClockTime running_time = GST_CLOCK_TIME_NONE;
  for (const auto& [stream, input, index] : images) {
    store_image_metas(batch, meta_.streams.size(), input->buffer.get());
    meta_.append_image(stream, input->buffer.get(), input->geometry, index);
    running_time = std::min(running_time, input->running_time);
  }
  set_batch_meta(batch, meta_);
  GST_BUFFER_PTS(batch) = running_time;
}

void BatchOutput::reset() {
  format_id_ = 0;
  pool_.stop();
  views_.reset();
}

}  // namespace tessera::gst::batch
