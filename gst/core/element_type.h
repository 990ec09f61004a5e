// The GObject side of an element whose state and behaviour are a C++ class.
#pragma once

#include <deque>

#include "core/error_reporter.h"
#include "core/owned.h"
#include "core/property.h"
#include "core/type_name.h"

namespace tessera::gst {

struct PadInfo {
  /// A name that starts with "src" makes a source pad.
  const char* name;
  std::string caps;
  GstPadPresence presence = GST_PAD_ALWAYS;
  GType type = GST_TYPE_PAD;
};

struct ElementInfo {
  const char* name;
  const char* long_name;
  const char* classification;
  const char* description;
  std::vector<PadInfo> pads;
  PropertyList properties = {};
  GstRank rank = GST_RANK_NONE;
  /// Interfaces that have no methods.
  std::vector<GType> interfaces = {};
};

/// The base of an element's C++ class. That class also declares the C types `Parent` and
/// `ParentClass`, and a static `init_class(ParentClass*)`.
class Element {
 public:
  /// The id of the first read-only property that init_class() installs.
  static constexpr guint first_status_id = 1000;

  explicit Element(void* element) : reporter_(static_cast<GstElement*>(element)) {}
  virtual ~Element() = default;

  /// Called once after all the properties of a g_object_set() have been published.
  virtual void handle_property_change() {}
  virtual void get_status(guint /*id*/, GValue* /*value*/) const {}

 protected:
  template <class T>
  friend class ElementType;

  PropertyStore properties_;
  ErrorReporter reporter_;
};

template <class T>
class ElementType {
 public:
  using Parent = T::Parent;
  using ParentClass = T::ParentClass;

  /// Each instance is T(parent, arguments...).
  template <typename... Arguments>
  static bool register_element(GstPlugin* plugin, GType parent_type, ElementInfo info,
                               const Arguments&... arguments) {
    static std::deque<Registration> registrations;
    const Registration& added = registrations.emplace_back(
        std::move(info), [=](Parent* parent) { return new T(parent, arguments...); });
    const GType type = register_type(added.info.name, parent_type, sizeof(Class), init_class,
                                     sizeof(Instance), init_instance, &added);
    const GInterfaceInfo no_methods{};
    for (const GType interface : added.info.interfaces)
      g_type_add_interface_static(type, interface, &no_methods);
    return gst_element_register(plugin, added.info.name, added.info.rank, type);
  }

  static T& get(void* instance) noexcept { return *static_cast<Instance*>(instance)->state; }
  static ParentClass* get_parent_class() noexcept { return parent_class_; }

  /// A virtual function that calls `Method`. An exception becomes a bus error and a failure.
  template <auto Method, typename Result, typename Object, typename... Arguments>
  static Result call(Object* instance, Arguments... arguments) noexcept {
    T& self = get(instance);
    Result result{};
    if constexpr (std::is_same_v<Result, GstFlowReturn>) result = GST_FLOW_ERROR;
    self.reporter_.run_and_report([&] { result = (self.*Method)(arguments...); });
    return result;
  }

  /// The same for a pad's function.
  template <auto Method, typename Result, typename Argument>
  static Result call_on_pad(GstPad*, GstObject* parent, Argument argument) noexcept {
    return call<Method, Result>(parent, argument);
  }

 private:
  struct Registration {
    ElementInfo info;
    std::function<T*(Parent*)> create;
  };
  struct Instance {
    Parent parent;
    T* state;
  };
  struct Class {
    ParentClass parent;
    const Registration* registration;
  };

  static const PropertyInfo& get_property_info(GObject* object, guint id) {
    return reinterpret_cast<Class*>(G_OBJECT_GET_CLASS(object))
        ->registration->info.properties[id - 1];
  }

  static void init_class(void* klass, void* data) noexcept {
    const ElementInfo& info =
        (static_cast<Class*>(klass)->registration = static_cast<Registration*>(data))->info;
    parent_class_ = static_cast<ParentClass*>(g_type_class_peek_parent(klass));
    auto* const object_class = static_cast<GObjectClass*>(klass);
    object_class->set_property = [](GObject* object, guint id, const GValue* value,
                                    GParamSpec*) noexcept {
      get(object).properties_.set(get_property_info(object, id), value);
    };
    object_class->get_property = [](GObject* object, guint id, GValue* value,
                                    GParamSpec*) noexcept {
      if (id >= Element::first_status_id) return get(object).get_status(id, value);
      get(object).properties_.get(get_property_info(object, id), value);
    };
    // NOLINTNEXTLINE(bugprone-exception-escape): GObject itself aborts without memory.
    object_class->dispatch_properties_changed = [](GObject* object, guint count,
                                                   GParamSpec** specs) noexcept {
      if (get(object).properties_.publish()) get(object).handle_property_change();
      G_OBJECT_CLASS(parent_class_)->dispatch_properties_changed(object, count, specs);
    };
    object_class->finalize = [](GObject* object) noexcept {
      delete &get(object);
      G_OBJECT_CLASS(parent_class_)->finalize(object);
    };
    for (guint id = 1; const PropertyInfo& property : info.properties)
      g_object_class_install_property(object_class, id++, property.make_param_spec());

    auto* const element_class = static_cast<GstElementClass*>(klass);
    gst_element_class_set_static_metadata(element_class, info.long_name, info.classification,
                                          info.description, "The Tessera project");
    for (const auto& [name, caps, presence, type] : info.pads) {
      const GstPadDirection direction = g_str_has_prefix(name, "src") ? GST_PAD_SRC : GST_PAD_SINK;
      gst_element_class_add_pad_template(
          element_class,
          gst_pad_template_new_with_gtype(name, direction, presence,
                                          own(gst_caps_from_string(caps.c_str())).get(), type));
    }
    T::init_class(static_cast<ParentClass*>(klass));
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): GObject itself aborts without memory.
  static void init_instance(GTypeInstance* instance, void* klass) noexcept {
    auto* const self = reinterpret_cast<Instance*>(instance);
    self->state = static_cast<Class*>(klass)->registration->create(&self->parent);
  }

  static inline ParentClass* parent_class_ = nullptr;
};

}  // namespace tessera::gst
