// A second plugin, with an aggregator and a bin, that runs beside Tessera's own.
#include <gst/base/gstaggregator.h>

#include "caps/negotiation.h"
#include "core/element_type.h"
#include "elements/harness.h"
#include "memory/properties.h"
#include "meta/geometry_meta.h"

namespace tessera::test {
namespace {

const auto fill_value = gst::make_integer_property("fill-value", "The value of each output byte");

/// For each input, outputs a tensor of the same spec that holds `fill-value`.
class FillAggregator final : public gst::Element {
 public:
  using Parent = GstAggregator;
  using ParentClass = GstAggregatorClass;
  using GObjectType = gst::ElementType<FillAggregator>;

  static void init_class(GstAggregatorClass* klass) {
    klass->aggregate = GObjectType::call<&FillAggregator::aggregate>;
    klass->update_src_caps = GObjectType::call<&FillAggregator::update_src_caps>;
    klass->decide_allocation = GObjectType::call<&FillAggregator::decide_allocation>;
  }

  explicit FillAggregator(GstAggregator* element)
      : Element(element), element_(element), pool_(GST_ELEMENT(element)) {}

 private:
  GstPad* get_sink_pad() const { return GST_PAD(GST_ELEMENT(element_)->sinkpads->data); }

  GstFlowReturn update_src_caps(GstCaps*, GstCaps** result) {
    const auto input_caps = own(gst_pad_get_current_caps(get_sink_pad()));
    output_.tensors = gst::read_input(input_caps.get(), {}).tensors;
    const auto describe = [&](const gst::DownstreamHints&) -> const auto& { return output_; };
    *result = gst::negotiate_output(element_->srcpad, input_caps.get(), describe).caps.release();
    return GST_FLOW_OK;
  }

  bool decide_allocation(GstQuery* query) {
    const std::array sizes{output_.tensors[0].requirements().bytes};
    pool_.configure(gst::read_memory_settings(properties_.get_published()), false, sizes, query);
    return true;
  }

  GstFlowReturn aggregate(gboolean) {
    if (!own(gst_aggregator_pad_pop_buffer(GST_AGGREGATOR_PAD(get_sink_pad()))))
      return GST_FLOW_EOS;
    Buffer output = pool_.acquire();
    gst_buffer_memset(output.get(), 0, properties_.get_published()[fill_value].value_or(0),
                      SIZE_MAX);
    gst::set_geometry_meta(output.get(), {.source_width = 77});
    return gst_aggregator_finish_buffer(element_, output.release());
  }

  GstAggregator* element_;
  gst::OutputPool pool_;
  gst::StreamDescription output_;
};

/// preproc, and then the aggregator.
class FillBin final : public gst::Element {
 public:
  using Parent = GstBin;
  using ParentClass = GstBinClass;

  static void init_class(GstBinClass*) {}

  explicit FillBin(GstBin* bin)
      : Element(bin), aggregator_(gst_element_factory_make("fillaggregator", nullptr)) {
    GstElement* preproc = gst_element_factory_make("preproc", nullptr);
    gst_bin_add_many(bin, preproc, aggregator_, nullptr);
    gst_element_link(preproc, aggregator_);
    for (const auto& [child, name] : {std::pair{preproc, "sink"}, {aggregator_, "src"}}) {
      gst_element_add_pad(
          GST_ELEMENT(bin),
          gst_ghost_pad_new(name, own(gst_element_get_static_pad(child, name)).get()));
    }
  }

  void handle_property_change() override {
    g_object_set(aggregator_, "fill-value",
                 static_cast<int>(properties_.get_published()[fill_value].value_or(0)), nullptr);
  }

 private:
  GstElement* aggregator_;
};

TEST(aggregator_and_bin_use_properties_negotiation_metas_and_pools) {
  EXPECT(gst::ElementType<FillAggregator>::register_element(
      nullptr, GST_TYPE_AGGREGATOR,
      {"fillaggregator",
       "Fill",
       "Generic",
       "Fills tensors",
       {{"sink_%u", "other/tensors", GST_PAD_REQUEST, GST_TYPE_AGGREGATOR_PAD},
        {"src", "other/tensors", GST_PAD_ALWAYS, GST_TYPE_AGGREGATOR_PAD}},
       gst::append_memory_properties({fill_value})}));
  EXPECT(gst::ElementType<FillBin>::register_element(
      nullptr, GST_TYPE_BIN,
      {"fillbin", "Fill", "Generic/Bin", "Fills tensors", {}, {fill_value}}));

  Harness harness("fillbin fill-value=9", video_caps("RGB", 4, 2));
  const Buffer output = harness.convert(make_buffer(ramp(24)));
  harness.expect_fields("dimensions=3:4:2:1 types=float32");
  EXPECT(read_as(output) == Bytes(96, 9));
  expect_values(geometry(output, "source-width"), {77});
  EXPECT(std::string_view(G_OBJECT_TYPE_NAME(output->pool)) == "TesseraTestPool");
  EXPECT(g_type_from_name("TesseraPool") != G_TYPE_INVALID);
}

}  // namespace
}  // namespace tessera::test
