#include "elements/model_bin.h"

#include "caps/tensor_caps.h"
#include "core/batch_size_query.h"
#include "elements/model_setup.h"
#include "results/frame_gate.h"
#include "results/video_element.h"

namespace tessera::gst::model_bin {
namespace {

const auto model_files = make_parsed_property(
    "model",
    "An ONNX file, or a Hugging Face or timm directory with a model.onnx. With runtime, a SiMa "
    "manifest or unset",
    find_model_files);
const auto runtime = make_text_property("runtime",
                                        "A launch description from tensors to tensors, which "
                                        "replaces ortinfer. Set it in NULL or READY");
const auto labels = make_text_property("labels",
                                       "A text file with one class name on each line, or a Hugging "
                                       "Face config.json. Unset: the model's own");
const auto config = make_text_property("config",
                                       "A Hugging Face or timm configuration that sets the "
                                       "preprocessing. Unset: that of a model directory");
const auto region =
    make_text_property("region", "x,y,width,height: work only on this rectangle of the frame");
const auto roi_type = make_text_property(
    "roi-type",
    "Work on the ROIs of these comma-separated types, or * for all, and not on the frame");
const auto interval = make_integer_property(
    "interval", "Run the model on every nth frame; with roi-type, once in n frames for each track",
    1);

constexpr guint dropped_id = Element::first_status_id;

class ModelBin final : public Element {
 public:
  using Parent = GstBin;
  using ParentClass = GstBinClass;
  using GObjectType = ElementType<ModelBin>;

  static void init_class(GstBinClass* klass) {
    GST_ELEMENT_CLASS(klass)->change_state = GObjectType::call<&ModelBin::change_state>;
    g_object_class_install_property(
        G_OBJECT_CLASS(klass), dropped_id,
        g_param_spec_uint64("dropped", "dropped",
                            "How many frames of a live source were dropped, because too many were "
                            "waiting for the model",
                            0, G_MAXUINT64, 0, G_PARAM_READABLE));
  }

  ModelBin(GstBin* bin, ModelBinSpec spec)
      : Element(bin),
        bin_(bin),
        spec_(std::move(spec)),
        children_{add_child("tee", "tee"), add_child("queue", "video_queue"),
                  add_child("queue", "model_queue"), add_child("annotate", "annotate")},
        preproc_(add_child("preproc", "preproc")),
        decoder_(add_child(spec_.decoder, "decode")),
        gate_(children_) {
    link(children_.tee, "src_%u", children_.model_queue, "sink");
    link(children_.tee, "src_%u", children_.video_queue, "sink");
    link(children_.video_queue, "src", children_.annotate, "video");
    link(children_.model_queue, "src", preproc_, "sink");
    link(decoder_, "src", children_.annotate, "results");
    for (const auto& [child, name] :
         {std::pair{children_.tee, "sink"}, {children_.annotate, "src"}}) {
      gst_element_add_pad(
          GST_ELEMENT(bin),
          gst_ghost_pad_new_from_template(name, own(gst_element_get_static_pad(child, name)).get(),
                                          gst_element_get_pad_template(GST_ELEMENT(bin), name)));
    }
    replace_runtime({});
    handle_property_change();
  }

  void handle_property_change() override {
    if (GST_STATE(bin_) >= GST_STATE_PAUSED) {
      reporter_.run_and_report([&] { configure_children(); });
      return;
    }
    try {
      configure_children();
    } catch (const Error&) {
      // The change to PAUSED reports it.
    }
  }

  void get_status(guint, GValue* value) const override {
    g_value_set_uint64(value, gate_.get_dropped_count());
  }

 private:
  using Value = std::optional<PropertyInfo::Value>;

  GstElement* add_child(const char* factory, const char* name) {
    GstElement* child = gst_element_factory_make(factory, name);
    gst_bin_add(bin_, child);
    return child;
  }

  static bool link(GstElement* source, const char* source_pad, GstElement* sink,
                   const char* sink_pad) {
    // Caps are negotiated with the model, which is not loaded yet.
    return gst_element_link_pads_full(source, source_pad, sink, sink_pad,
                                      GST_PAD_LINK_CHECK_HIERARCHY);
  }

  /// `infer` always exists. If it is a stand-in, `runtime_error_` says why.
  void replace_runtime(const std::optional<std::string>& description) {
    runtime_description_ = description;
    runtime_error_.reset();
    Owned<GstElement> element;
    if (description) {
      Owned<GError> error;
      element = ref(gst_parse_bin_from_description_full(
          description->c_str(), TRUE, nullptr,
          static_cast<GstParseFlags>(GST_PARSE_FLAG_FATAL_ERRORS |
                                     GST_PARSE_FLAG_NO_SINGLE_ELEMENT_BINS),
          std::out_ptr(error)));
      if (error || !element || element->numsinkpads != 1 || element->numsrcpads != 1) {
        runtime_error_.emplace(
            GST_LIBRARY_ERROR_SETTINGS,
            Error(text::concat("runtime '", *description, "': ",
                               error ? error->message : "it must have one input and one output")));
      }
    } else if (element = ref(gst_element_factory_make("ortinfer", nullptr)); !element) {
      runtime_error_.emplace(
          GST_CORE_ERROR_MISSING_PLUGIN,
          Error("ortinfer is missing; install the plugin tesseraonnx, or set runtime"));
    }
    if (runtime_error_) element = ref(gst_element_factory_make("identity", nullptr));
    if (infer_ != nullptr) {
      std::erase_if(applied_, [&](const auto& entry) { return entry.first.first == infer_; });
      gst_element_set_state(infer_, GST_STATE_NULL);
      gst_bin_remove(bin_, infer_);
    }
    infer_ = element.get();
    gst_element_set_name(infer_, "infer");
    gst_bin_add(bin_, infer_);
    link(preproc_, "src", infer_, nullptr);
    link(infer_, nullptr, decoder_, "sink");
  }

  /// Sets or unsets a child's property, unless the user has set it on the child.
  void apply(GstElement* child, const char* name, const Value& value) {
    const GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(child), name);
    GValue current = G_VALUE_INIT;
    g_object_get_property(G_OBJECT(child), name, &current);
    const Value previous = std::exchange(applied_[{child, name}], value);
    GValue expected = make_value(spec, previous);
    GValue next = make_value(spec, value);
    const auto is_equal = [&](const GValue& other) {
      return g_param_values_cmp(const_cast<GParamSpec*>(spec), &current, &other) == 0;
    };
    if (is_equal(expected) && !is_equal(next)) g_object_set_property(G_OBJECT(child), name, &next);
    for (GValue* unused : {&current, &expected, &next}) g_value_unset(unused);
  }

  static GValue make_value(const GParamSpec* spec, const Value& value) {
    GValue result = G_VALUE_INIT;
    g_value_init(&result, spec->value_type);
    if (value) {
      write_value(*value, &result);
    } else {
      g_param_value_set_default(const_cast<GParamSpec*>(spec), &result);
    }
    return result;
  }

  void configure_children() {
    const std::lock_guard lock(mutex_);
    const Settings settings = properties_.get_published();
    if (const auto description = settings[runtime];
        description != runtime_description_ && GST_STATE(bin_) < GST_STATE_PAUSED) {
      replace_runtime(description);
    }
    const int64_t frame_interval = settings[interval].value_or(1);
    if (frame_interval < 1) throw_error("interval is ", frame_interval, ", but must be 1 or more");
    const ModelFiles files = settings[model_files].value_or(ModelFiles());
    const auto get_text = [&](const Property<std::string>& property,
                              const std::optional<std::string>& fallback = {}) -> Value {
      return settings.has(property) ? settings.get_value(property) : Value(fallback);
    };
    // So that no frame sees only some of preproc's new settings.
    g_object_freeze_notify(G_OBJECT(preproc_));
    const std::unique_ptr<GObject, void (*)(GObject*)> thaw(G_OBJECT(preproc_),
                                                            g_object_thaw_notify);
    if (!runtime_description_ && !runtime_error_) apply(infer_, "model", files.network);
    for (GstElement* child : {preproc_, decoder_}) apply(child, "model", files.manifest);
    apply(decoder_, "labels", get_text(labels, files.labels));
    const Value preprocessing = get_text(config, files.config);
    apply(preproc_, "config", preprocessing);
    apply(preproc_, "region", get_text(region));
    apply(preproc_, "roi-type", get_text(roi_type));
    for (const PropertyInfo& property : spec_.decoder_properties)
      apply(decoder_, property.name, settings.get_value(property));
    for (const PropertyInfo& property : spec_.preproc_properties)
      apply(preproc_, property.name, settings.get_value(property));

    const bool takes_rois = settings.has(roi_type);
    const bool takes_regions = takes_rois || std::ranges::any_of(spec_.preproc_properties,
                                                                 [&](const PropertyInfo& property) {
                                                                   return settings.has(property);
                                                                 });
    apply(preproc_, "batch-size", takes_regions ? Value(batch_size_) : Value());
    apply(preproc_, "roi-interval", takes_rois ? Value(static_cast<int>(frame_interval)) : Value());
    apply(children_.annotate, "hold-track-classes", takes_rois);
    gate_.set_interval(takes_rois ? 1 : static_cast<int>(frame_interval));

    // Ultralytics' classifiers are trained on centre crops.
    const bool crops = !preprocessing && model_ && model_->get_stated_task() == "classify";
    const bool stretches = !preprocessing && spec_.task != ModelTask::detect;
    apply(preproc_, "resize", crops ? Value("crop") : stretches ? Value("stretch") : Value());
    apply(preproc_, "interpolation", crops ? Value("antialias") : Value());
    const std::optional<ImageSize> size =
        model_ && !preprocessing ? model_->find_dynamic_size() : std::nullopt;
    apply(preproc_, "width", size ? Value(static_cast<int>(size->width)) : Value());
    apply(preproc_, "height", size ? Value(static_cast<int>(size->height)) : Value());
  }

  /// The batch size that the runtime fixes, or else 1.
  int query_batch_size() const {
    const auto pad = own(gst_element_get_static_pad(preproc_, "src"));
    if (const auto size = query_fixed_batch_size(pad.get())) return static_cast<int>(*size);
    // Another project's runtime states it only in its caps.
    const auto caps = own(gst_pad_peer_query_caps(pad.get(), nullptr));
    if (gst_caps_get_size(caps.get()) == 0 ||
        !is_tensor_caps(gst_caps_get_structure(caps.get(), 0)))
      return 1;
    const std::optional<Shape> shape =
        read_tensor_fields(gst_caps_get_structure(caps.get(), 0))[0].shape;
    return shape && shape->rank() == 4 ? static_cast<int>((*shape)[0]) : 1;
  }

  /// Returns false if the runtime has posted an error.
  bool load_model() {
    properties_.publish();
    properties_.clear_conversions();
    reporter_.clear_error();
    gate_.reset();
    with_error_code(GST_LIBRARY_ERROR_SETTINGS, [&] { configure_children(); });
    if (runtime_error_) throw ElementError(*runtime_error_);
    const std::optional<ModelFiles> files = properties_.get_published()[model_files];
    if (!runtime_description_ && files && files->manifest) {
      throw_element_error(GST_LIBRARY_ERROR_SETTINGS, "model '", *files->manifest,
                          "' is a manifest, so runtime must name the element that runs it");
    }
    if (gst_element_set_state(infer_, GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE) return false;
    std::optional<LoadedModel> model;
    if (!runtime_description_) model.emplace(infer_).check_task(spec_.task);
    const int batch_size = query_batch_size();
    {
      const std::lock_guard lock(mutex_);
      model_ = std::move(model);
      batch_size_ = batch_size;
    }
    configure_children();
    return true;
  }

  GstStateChangeReturn change_state(GstStateChange change) {
    if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
      bool is_loaded = false;
      reporter_.run_and_report([&] { is_loaded = load_model(); });
      if (!is_loaded) {
        gst_element_set_state(infer_, GST_STATE_READY);
        return GST_STATE_CHANGE_FAILURE;
      }
    }
    return GObjectType::get_parent_class()->parent_class.change_state(GST_ELEMENT(bin_), change);
  }

  GstBin* bin_;
  ModelBinSpec spec_;
  FrameGate::Children children_;
  GstElement* preproc_;
  GstElement* decoder_;
  FrameGate gate_;

  /// Guards the rest. It is recursive, since a child's notify handler may set a property of the
  /// bin.
  std::recursive_mutex mutex_;
  GstElement* infer_ = nullptr;
  std::optional<std::string> runtime_description_;
  std::optional<ElementError> runtime_error_;
  std::optional<LoadedModel> model_;
  int batch_size_ = 1;
  /// What apply() last gave each child's property.
  std::map<std::pair<GstElement*, std::string_view>, Value> applied_;
};

}  // namespace
}  // namespace tessera::gst::model_bin

namespace tessera::gst {

bool register_model_bin(GstPlugin* plugin, const ModelBinSpec& spec) {
  PropertyList properties{model_bin::model_files, model_bin::runtime, model_bin::labels,
                          model_bin::config,      model_bin::region,  model_bin::roi_type,
                          model_bin::interval};
  properties.append_range(spec.decoder_properties);
  properties.append_range(spec.preproc_properties);
  return ElementType<model_bin::ModelBin>::register_element(
      plugin, GST_TYPE_BIN,
      {.name = spec.name,
       .long_name = spec.long_name,
       .classification = "Filter/Analyzer/Video",
       .description = spec.description,
       .pads = {{"sink", any_video_caps, GST_PAD_ALWAYS, GST_TYPE_GHOST_PAD},
                {"src", any_video_caps, GST_PAD_ALWAYS, GST_TYPE_GHOST_PAD}},
       .properties = std::move(properties)},
      spec);
}

}  // namespace tessera::gst
