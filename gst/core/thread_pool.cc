#include "core/thread_pool.h"

#include <atomic>
#include <exception>
#include <latch>
#include <memory>

namespace tessera::gst {
namespace {

/// A late thread may hold this after the job has ended, but then finds no part to take.
class ParallelTask {
 public:
  ParallelTask(int parts, const std::function<void(Part)>& body)
      : body_(body), parts_(parts), unfinished_(parts) {}

  void run_parts() {
    for (int index = next_++; index < parts_; index = next_++) {
      try {
        body_({index, parts_});
      } catch (...) {
        if (!has_failed_.test_and_set()) exception_ = std::current_exception();
      }
      unfinished_.count_down();
    }
  }
  /// Throws the first exception of any part.
  void wait() {
    unfinished_.wait();
    if (exception_) std::rethrow_exception(std::exchange(exception_, nullptr));
  }

 private:
  const std::function<void(Part)>& body_;
  int parts_;
  std::atomic<int> next_ = 0;
  std::latch unfinished_;
  std::atomic_flag has_failed_;
  std::exception_ptr exception_;
};

void run_task(void* data) noexcept {
  const std::unique_ptr<std::shared_ptr<ParallelTask>> task(
      static_cast<std::shared_ptr<ParallelTask>*>(data));
  (*task)->run_parts();
}

}  // namespace

void ThreadPool::run_on_pool(int parts, const Function& body) {
  if (!pool_) {
    pool_ = own(gst_shared_task_pool_new());
    gst_task_pool_prepare(pool_.get(), nullptr);
  }
  gst_shared_task_pool_set_max_threads(GST_SHARED_TASK_POOL(pool_.get()), parts - 1);
  const auto task = std::make_shared<ParallelTask>(parts, body);
  for (int thread = 1; thread < parts; ++thread) {
    void* handle = gst_task_pool_push(pool_.get(), run_task, new std::shared_ptr(task), nullptr);
    gst_task_pool_dispose_handle(pool_.get(), handle);
  }
  task->run_parts();
  task->wait();
}

void ThreadPool::stop() {
  if (pool_) gst_task_pool_cleanup(pool_.get());
  pool_.reset();
}

}  // namespace tessera::gst
