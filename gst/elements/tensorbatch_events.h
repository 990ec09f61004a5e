// One stream's events and queries, wrapped so that the elements between tensorbatch and
// tensorunbatch pass them on without acting on them.
#pragma once

#include <optional>

#include "core/element_type.h"

namespace tessera::gst::batch {

/// Marks the flush events that only clear tensorbatch's own EOS, and so belong to no stream.
inline constexpr char restart_field[] = "tessera-restart";

/// Names the serialized query that returns once all earlier data has reached tensorunbatch.
inline constexpr char barrier_query_name[] = "tessera-barrier";

struct StreamEvent {
  /// The number in the names of the stream's pads.
  int stream;
  /// Increases at each flush-start and stream-start. It identifies a flush-stop or a flow return
  /// that a later flush has overtaken.
  uint64_t epoch;
  /// Null in an upstream event, which reports `flow`.
  Owned<GstEvent> event;
  GstFlowReturn flow = GST_FLOW_OK;

  /// Nothing for another event.
  static std::optional<StreamEvent> parse(GstEvent* wrapper);
  /// Downstream, it is serialized if `event` is.
  Owned<GstEvent> wrap(GstPadDirection pushing_pad) const;
};

/// A query or an event for a stream's source. Events travel in it since a pad rejects them during a
/// flush, such as the one that clears tensorbatch's own EOS.
struct StreamQuery {
  int stream;
  /// One of these is null. They are borrowed, so that the query stays writable.
  GstQuery* query = nullptr;
  GstEvent* event = nullptr;

  static std::optional<StreamQuery> parse(GstQuery* wrapper);
  Owned<GstQuery> wrap() const;
};

/// Creates the pad `name` of a request template, or with null, the first unused one. Returns null
/// if `name` is in use or is not a number. Call it with a lock that is held until the pad is added.
Owned<GstPad> create_stream_pad(GstElement* element, GstPadTemplate* pad_template,
                                const char* name);
/// Of a pad from create_stream_pad().
int get_stream_index(GstPad* pad) noexcept;

/// For call_with_pad(): the class that a method belongs to.
template <typename T, typename Method>
T* get_method_class(Method T::*);

/// A pad function that calls `Method` of the pad's element, with the pad as its first argument.
template <auto Method, typename Result, typename... Arguments>
Result call_with_pad(GstPad* pad, GstObject* parent, Arguments... arguments) noexcept {
  using T = std::remove_pointer_t<decltype(get_method_class(Method))>;
  return ElementType<T>::template call<Method, Result>(parent, pad, arguments...);
}

}  // namespace tessera::gst::batch
