#pragma once

#include <gst/gst.h>

/// Plays `pipeline` to its end, and releases it. Returns an exit status.
inline int run_pipeline(GstElement* pipeline) {
  GstBus* bus = gst_element_get_bus(pipeline);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  const auto types =
      static_cast<GstMessageType>(GST_MESSAGE_EOS | GST_MESSAGE_ERROR | GST_MESSAGE_LATENCY);
  GstMessage* message = gst_bus_timed_pop_filtered(bus, GST_CLOCK_TIME_NONE, types);
  // With a live source, annotate reports the model's latency once it has measured it.
  while (GST_MESSAGE_TYPE(message) == GST_MESSAGE_LATENCY) {
    gst_bin_recalculate_latency(GST_BIN(pipeline));
    gst_message_unref(message);
    message = gst_bus_timed_pop_filtered(bus, GST_CLOCK_TIME_NONE, types);
  }
  const bool has_failed = GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR;
  if (has_failed) {
    GError* error = nullptr;
    gst_message_parse_error(message, &error, nullptr);
    g_printerr("%s\n", error->message);
    g_error_free(error);
  }
  gst_message_unref(message);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(bus);
  gst_object_unref(pipeline);
  return has_failed ? 1 : 0;
}
