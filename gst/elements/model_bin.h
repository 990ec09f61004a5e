// The bin behind detect, classify and segment: preproc, a runtime, a decoder and annotate.
#pragma once

#include "core/element_type.h"

namespace tessera::gst {

enum class ModelTask : uint8_t { detect, classify, segment };

/// `decoder_properties` are set on the decoder, and `preproc_properties` on preproc, under their
/// own names. It adds the properties that all three bins have.
struct ModelBinSpec {
  ModelTask task;
  const char* name;
  const char* long_name;
  const char* description;
  const char* decoder;
  PropertyList decoder_properties = {};
  PropertyList preproc_properties = {};
};

bool register_model_bin(GstPlugin* plugin, const ModelBinSpec& spec);

}  // namespace tessera::gst
