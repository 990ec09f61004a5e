#include "elements/tensorunbatch_splitter.h"

#include <numeric>
#include <ranges>

#include "caps/tensor_caps.h"
#include "core/error.h"
#include "memory/allocator.h"
#include "memory/mapped_buffer.h"

namespace tessera::gst::batch {
namespace {

/// The same bytes, with the batch axis where get_batch_size() reads it.
TensorSpec expose_batch_axis(const TensorSpec& tensor, int64_t batch_size) {
  if (!tensor.layout.axes().empty()) return add_batch_axis(tensor);
  // NNStreamer pads shapes with outer axes of 1.
  return batch_size > 1 ? tensor.with_rank(std::max<size_t>(tensor.shape.least_rank(), 1)) : tensor;
}

}  // namespace

void BatchSplitter::configure(const GstCaps* caps, int64_t batch_size) {
  batch_size_ = 0;
  tensors_.clear();
  sizes_.clear();
  std::vector<TensorSpec> images;
  for (const TensorSpec& stated : read_tensor_caps(gst_caps_get_structure(caps, 0))) {
    const TensorSpec tensor = expose_batch_axis(stated, batch_size);
    if (batch_size == 0) batch_size = get_batch_size(tensor);
    if (batch_size > 1 && get_batch_size(tensor) != batch_size) {
      throw_error("the batch has ", batch_size, " images, but the batch axis of tensor ",
                  images.size(), ", ", stated, ", has an extent of ", get_batch_size(tensor));
    }
    // A model for one image needs no batch axis in its outputs.
    const TensorSpec image = batch_size == 1 ? tensor : with_batch_size(tensor, 1);
    images.push_back(image.with_rank(std::max(stated.shape.rank(), image.shape.rank())));
    sizes_.push_back(stated.requirements().bytes);
    tensors_.push_back({ImageCopy(tensor, image), image.requirements().bytes});
  }
  image_caps_ = own(gst_caps_new_full(write_tensor_caps(images).release(), nullptr));
  batch_size_ = batch_size;
}

Owned<GstBuffer> BatchSplitter::extract_image(GstBuffer* batch, int64_t index) const {
  if (const size_t total = std::reduce(sizes_.begin(), sizes_.end());
      gst_buffer_get_size(batch) != total) {
    throw_error("the buffer has ", gst_buffer_get_size(batch), " bytes, but must have ", total);
  }
  Owned<GstBuffer> image = views_.acquire_view(batch);
  size_t offset = 0;
  for (const auto& [tensor_index, tensor] : std::views::enumerate(tensors_)) {
    if (batch_size_ == 1 || tensor.copy.is_contiguous()) {
      gst_buffer_copy_into(image.get(), batch, GST_BUFFER_COPY_MEMORY,
                           offset + index * tensor.image_bytes, tensor.image_bytes);
    } else {
      Owned<GstMemory> memory = allocate(nullptr, tensor.image_bytes, {});
      MappedBuffer source(batch, GST_MAP_READ);
      {
        const Map destination(memory.get(), GST_MAP_WRITE);
        std::ranges::fill(destination.bytes(), std::byte{0});
        tensor.copy.run(source.map_tensors(sizes_)[tensor_index].data(), index,
                        destination.bytes().data(), 0);
      }
      gst_buffer_append_memory(image.get(), memory.release());
    }
    offset += sizes_[tensor_index];
  }
  return image;
}

}  // namespace tessera::gst::batch
