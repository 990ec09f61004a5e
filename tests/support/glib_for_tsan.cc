// GLib's locks and GStreamer's reference counts are bare atomics in libraries that ThreadSanitizer
// has not instrumented. These stand-ins tell it of the order that they give.

#include <dlfcn.h>
#include <gst/gst.h>

extern "C" void __tsan_acquire(void* address);  // NOLINT(bugprone-reserved-identifier)
extern "C" void __tsan_release(void* address);  // NOLINT(bugprone-reserved-identifier)

#define REAL(function)                                    \
  ([] {                                                   \
    static const auto real = dlsym(RTLD_NEXT, #function); \
    return reinterpret_cast<decltype(&(function))>(real); \
  }())

void g_mutex_lock(GMutex* mutex) {
  REAL(g_mutex_lock)(mutex);
  __tsan_acquire(mutex);
}

gboolean g_mutex_trylock(GMutex* mutex) {
  const gboolean locked = REAL(g_mutex_trylock)(mutex);
  if (locked) __tsan_acquire(mutex);
  return locked;
}

void g_mutex_unlock(GMutex* mutex) {
  __tsan_release(mutex);
  REAL(g_mutex_unlock)(mutex);
}

void g_cond_wait(GCond* condition, GMutex* mutex) {
  __tsan_release(mutex);
  REAL(g_cond_wait)(condition, mutex);
  __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond* condition, GMutex* mutex, gint64 end) {
  __tsan_release(mutex);
  const gboolean signalled = REAL(g_cond_wait_until)(condition, mutex, end);
  __tsan_acquire(mutex);
  return signalled;
}

void g_async_queue_push(GAsyncQueue* queue, gpointer item) {
  __tsan_release(queue);
  REAL(g_async_queue_push)(queue, item);
}

gpointer g_async_queue_try_pop(GAsyncQueue* queue) {
  gpointer item = REAL(g_async_queue_try_pop)(queue);
  __tsan_acquire(queue);
  return item;
}

gpointer g_async_queue_timeout_pop(GAsyncQueue* queue, guint64 timeout) {
  gpointer item = REAL(g_async_queue_timeout_pop)(queue, timeout);
  __tsan_acquire(queue);
  return item;
}

void gst_mini_object_unref(GstMiniObject* object) {
  __tsan_release(object);
  REAL(gst_mini_object_unref)(object);
}

GstFlowReturn gst_buffer_pool_acquire_buffer(GstBufferPool* pool, GstBuffer** buffer,
                                             GstBufferPoolAcquireParams* params) {
  const GstFlowReturn flow = REAL(gst_buffer_pool_acquire_buffer)(pool, buffer, params);
  if (flow == GST_FLOW_OK) __tsan_acquire(*buffer);
  return flow;
}

gpointer gst_task_pool_push(GstTaskPool* pool, GstTaskPoolFunction function, gpointer data,
                            GError** error) {
  struct Call {
    GstTaskPoolFunction function;
    gpointer data;
  };
  const auto start = [](void* pushed) {
    __tsan_acquire(pushed);
    const Call call = *static_cast<Call*>(pushed);
    delete static_cast<Call*>(pushed);
    call.function(call.data);
  };
  auto* call = new Call{function, data};
  __tsan_release(call);
  return REAL(gst_task_pool_push)(pool, start, call, error);
}
