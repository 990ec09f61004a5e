// The choice of a back end and its pool, without an element, on the simulated device and heaps.

#include <algorithm>
#include <chrono>
#include <future>

#include "descriptors.h"
#include "memory/allocator.h"
#include "memory/map.h"
#include "memory/output_pool.h"
#include "simulated_mla.h"

namespace tessera::test {
namespace {

using gst::Backend;
using gst::own;
namespace mla = simulated_mla;
using Heaps = std::vector<std::string>;

struct Request {
  gst::MemorySettings settings = {};
  bool for_mla = false;
  std::vector<size_t> sizes = {1000};
  const char* caps = "other/tensors";
  GstBufferPool* offered = nullptr;
  unsigned held = 0;
  GstAllocator* allocator = nullptr;
};

constexpr const char* dmabuf_caps = "other/tensors(memory:DMABuf)";

struct Output : gst::OutputPool {
  Output() : OutputPool(nullptr) {}
  explicit Output(const Request& request) : Output() { negotiate(request); }

  void negotiate(const Request& request) {
    const GstAllocationParams no_params{};
    const auto caps = own(gst_caps_from_string(request.caps));
    const auto query = own(gst_query_new_allocation(caps.get(), true));
    gst_query_add_allocation_pool(query.get(), request.offered, 0, request.held, 0);
    gst_query_add_allocation_param(query.get(), request.allocator, &no_params);
    configure(request.settings, request.for_mla, request.sizes, query.get());
    EXPECT(gst_query_get_n_allocation_pools(query.get()) == 0);
  }

  std::string origin() { return mla::origin_of(fd_of(acquire().get())); }

  std::vector<gst::Owned<GstBuffer>> hold(size_t count) {
    std::vector<gst::Owned<GstBuffer>> buffers(count);
    std::ranges::generate(buffers, [&] { return acquire(); });
    return buffers;
  }

  /// Whether acquire() waits; a flush must end the wait.
  bool is_exhausted() {
    auto next = std::async(std::launch::async, [&] { return acquire(); });
    next.wait_for(std::chrono::milliseconds(200));
    set_flushing(true);
    const bool waited = next.get() == nullptr;
    set_flushing(false);
    return waited;
  }
};

void fill(GstBuffer* buffer, std::byte value) {
  gst::Map map(gst_buffer_peek_memory(buffer, 0), GST_MAP_WRITE);
  std::ranges::fill(map.bytes(), value);
  map.finish();
}

bool device_reads(GstBuffer* buffer, std::byte value) {
  const size_t bytes = gst_buffer_get_size(buffer);
  return mla::read_as_device(fd_of(buffer), bytes) == std::vector(bytes, value);
}

void expect_clean_device() {
  const mla::Statistics device = mla::statistics();
  EXPECT(device.violations.empty(), text::join(device.violations, ", "));
  EXPECT(device.open_files == 0 && device.open_buffers == 0);
}

TEST(auto_follows_the_order_of_preference) {
  const auto offered = own(gst_buffer_pool_new());
  mla::configure_faults({.heaps = Heaps{"system"}});
  EXPECT(Output({.for_mla = true, .offered = offered.get()}).origin() == "/dev/mla");
  EXPECT(Output({.offered = offered.get()}).acquire()->pool == offered.get());
  EXPECT(Output({.caps = dmabuf_caps}).get_active_backend() == Backend::dmabuf);
  EXPECT(Output({.caps = dmabuf_caps, .offered = offered.get()}).origin() ==
         "/dev/dma_heap/system");
  EXPECT(Output(Request{}).get_active_backend() == Backend::host);
  EXPECT(Output({.sizes = {8, 8}, .offered = offered.get()}).acquire()->pool != offered.get());
  for (const Backend named : {Backend::mla, Backend::dmabuf, Backend::host}) {
    Output output({.settings = {named}, .for_mla = true, .offered = offered.get()});
    EXPECT(output.get_active_backend() == named && output.acquire()->pool != offered.get());
  }
  expect_clean_device();
}

TEST(only_auto_falls_back) {
  const std::pair<mla::FaultConfig, const char*> faults[] = {
      {{.present = false, .heaps = Heaps{"system"}}, "cannot open /dev/mla"},
      {{.heaps = Heaps{"simaai,mla"}, .abi_version = 3}, "ABI version 3"},
      {{.failure = EHOSTDOWN}, "the device has failed"},
  };
  for (const auto& [fault_config, message] : faults) {
    mla::configure_faults(fault_config);
    EXPECT(Output({.for_mla = true}).get_active_backend() == Backend::host);
    expect_error(message, [] { Output({.settings = {Backend::mla}}); });
  }
  mla::configure_faults({.heaps = Heaps{}});
  expect_error("/dev/udmabuf", [] { Output({.settings = {Backend::dmabuf}}); });
  expect_error("/dev/dma_heap/system", [] { Output({.caps = dmabuf_caps}); });
  expect_error("memory:DMABuf", [] { Output({.settings = {Backend::host}, .caps = dmabuf_caps}); });
  expect_clean_device();
}

TEST(heaps_are_tried_in_order) {
  Heaps heaps = {"system", "default-pool", "reserved", "linux,cma", "default_cma_region"};
  for (; !heaps.empty(); heaps.pop_back()) {
    mla::configure_faults({.heaps = heaps});
    EXPECT(Output({.settings = {Backend::dmabuf}}).origin() == "/dev/dma_heap/" + heaps.back());
  }
  for (heaps = {"simaai,dms", "simaai,mla"}; !heaps.empty(); heaps.pop_back()) {
    mla::configure_faults({.present = false, .heaps = heaps});
    Output output({.for_mla = true});
    EXPECT(output.get_active_backend() == Backend::mla &&
           output.origin() == "/dev/dma_heap/" + heaps.back());
  }
  expect_clean_device();
}

TEST(a_named_heap_is_the_only_one_tried) {
  mla::configure_faults({.heaps = Heaps{"linux,cma", "system"}});
  for (const char* name : {"system", " system\r\n", "/dev/dma_heap/system"}) {
    EXPECT(Output({.settings = {Backend::dmabuf, name}}).origin() == "/dev/dma_heap/system");
  }
  expect_error("/dev/dma_heap/sytem", [] { Output({.settings = {Backend::dmabuf, "sytem"}}); });
  expect_error("'../null'", [] { Output({.settings = {Backend::dmabuf, "../null"}}); });
}

TEST(each_tensor_has_its_own_memory_of_the_exact_size) {
  mla::configure_faults({.heaps = Heaps{"system"}});
  const std::vector<size_t> sizes = {1, 4096, 70001};
  for (const Backend backend : {Backend::mla, Backend::dmabuf, Backend::host}) {
    Output output({.settings = {backend}, .sizes = sizes});
    for (int round = 0; round < 3; ++round) {
      const auto buffer = output.acquire();
      EXPECT(gst_buffer_n_memory(buffer.get()) == sizes.size());
      for (guint i = 0; i < sizes.size(); ++i) {
        const gst::Map map(gst_buffer_peek_memory(buffer.get(), i), GST_MAP_WRITE);
        EXPECT(map.bytes().size() == sizes[i], "round ", round, ", tensor ", i);
        EXPECT(reinterpret_cast<uintptr_t>(map.bytes().data()) % 64 == 0);
      }
      // Someone downstream trims it before it comes back.
      gst_memory_resize(gst_buffer_peek_memory(buffer.get(), 1), round, 100);
    }
  }
}

TEST(buffers_are_kept_while_the_sizes_are) {
  mla::configure_faults({});
  const size_t before = mla::statistics().allocations;
  Output output;
  for (const char* caps : {"other/tensors,framerate=30/1", "other/tensors,framerate=15/1"}) {
    output.negotiate({.for_mla = true, .caps = caps});
    for (int frame = 0; frame < 10; ++frame) output.hold(2);
  }
  EXPECT(mla::statistics().allocations == before + 2);
  output.negotiate({.for_mla = true, .sizes = {2000}});
  EXPECT(gst_buffer_get_size(output.acquire().get()) == 2000);
  EXPECT(mla::statistics().open_buffers == 1);
}

TEST(pools_are_bounded_and_a_flush_ends_the_wait) {
  mla::configure_faults({});
  const auto offered = own(gst_buffer_pool_new());
  const std::pair<Request, size_t> bounds[] = {
      {{.for_mla = true, .sizes = {8 << 20}}, 16},
      {{.for_mla = true, .sizes = {1 << 20}}, 64},
      {{.for_mla = true, .sizes = {8 << 20}, .held = 20}, 21},
      {{.settings = {.max_buffers = 3}}, 3},
      {{.settings = {.max_buffers = 2}, .offered = offered.get()}, 2},
  };
  for (const auto& [request, bound] : bounds) {
    Output output(request);
    auto held = output.hold(bound);
    EXPECT(output.is_exhausted(), "past ", bound);
    held.pop_back();
    EXPECT(output.acquire() != nullptr);
  }
  EXPECT(Output(Request{}).hold(100).back() != nullptr);
  expect_error("at least 5", [] { Output({.settings = {.max_buffers = 4}, .held = 4}); });
}

TEST(default_bound_exhausts_neither_heap_nor_descriptors) {
  mla::configure_faults({.max_buffers = 20});
  {
    Output output({.for_mla = true});
    const auto held = output.hold(20);
    EXPECT(output.is_exhausted());
  }
  mla::configure_faults({});
  const rlimit limit{100, 100};
  EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  Output output({.for_mla = true});
  std::vector<gst::Owned<GstBuffer>> held;
  while (!output.is_exhausted()) held.push_back(output.acquire());
  EXPECT(held.size() > 50 && held.size() < 75, held.size());
}

TEST(idle_host_buffers_beyond_the_budget_are_freed) {
  Output output({.sizes = {2 << 20}});
  int free_count = 0;
  for (const auto& buffer : output.hold(100)) {
    gst_mini_object_weak_ref(
        GST_MINI_OBJECT(buffer.get()),
        [](void* count, GstMiniObject*) { ++*static_cast<int*>(count); }, &free_count);
  }
  EXPECT(free_count == 100 - 32, free_count);
  output.stop();
}

TEST(small_mla_buffers_have_the_devices_alignment) {
  mla::configure_faults({.input_alignment = 65536});
  EXPECT(gst_buffer_get_size(Output({.for_mla = true}).acquire().get()) == 1000);
  mla::configure_faults({.input_alignment = 65536, .address_offset = 4096});
  expect_error("aligned to 65536", [] { Output({.for_mla = true}).acquire(); });
  expect_clean_device();
}

TEST(the_device_stays_closed_and_buffers_outlive_their_pool) {
  mla::configure_faults({});
  gst::Owned<GstBuffer> held;
  {
    Output first({.for_mla = true});
    Output second({.for_mla = true});
    held = std::move(first.hold(5).front());
    EXPECT(second.origin() == "/dev/mla" && mla::statistics().open_files == 0);
  }
  EXPECT(mla::statistics().open_buffers == 1);
  fill(held.get(), std::byte{7});
  EXPECT(device_reads(held.get(), std::byte{7}));
  held.reset();
  expect_clean_device();
}

TEST(simulator_detects_a_missing_sync) {
  mla::configure_faults({});
  const auto buffer = Output({.for_mla = true}).acquire();
  std::span<std::byte> kept;
  {
    const gst::Map map(gst_buffer_peek_memory(buffer.get(), 0), GST_MAP_WRITE);
    kept = map.bytes();
    std::ranges::fill(kept, std::byte{1});
    bool refused = false;
    try {
      device_reads(buffer.get(), std::byte{1});
    } catch (const std::runtime_error&) {
      refused = true;
    }
    EXPECT(refused);
  }
  // The memory stays mapped, so this write succeeds, but it never leaves the cache.
  std::ranges::fill(kept, std::byte{2});
  EXPECT(device_reads(buffer.get(), std::byte{1}));
}

TEST(signals_lose_no_request_and_no_sync) {
  mla::configure_faults({.heaps = Heaps{"system"}, .interrupts = true});
  for (const Backend backend : {Backend::mla, Backend::dmabuf}) {
    const auto buffer = Output({.settings = {backend}}).acquire();
    fill(buffer.get(), std::byte{9});
    EXPECT(device_reads(buffer.get(), std::byte{9}));
  }
  expect_clean_device();
}

TEST(a_failed_sync_is_an_error) {
  mla::configure_faults({});
  const auto buffer = Output({.for_mla = true}).acquire();
  mla::configure_faults({.sync_start_failure = EIO});
  expect_error("sync the cache before", [&] { fill(buffer.get(), {}); });
  mla::configure_faults({.sync_end_failure = EIO});
  expect_error("sync the cache after", [&] { fill(buffer.get(), {}); });
  mla::configure_faults({});
  fill(buffer.get(), std::byte{3});
  EXPECT(device_reads(buffer.get(), std::byte{3}));
}

TEST(a_failed_allocation_names_its_cause) {
  mla::configure_faults({.largest_buffer = 8192, .max_buffers = 2});
  expect_error("largest buffer, 8192",
               [] { Output({.for_mla = true, .sizes = {8193}}).acquire(); });
  Output output({.for_mla = true});
  expect_error("1000 bytes from /dev/mla: Cannot allocate memory", [&] { output.hold(3); });
  mla::configure_faults({.failure = EOWNERDEAD});
  expect_error("context on the device has failed", [&] { output.hold(3); });
  mla::configure_faults({});
  EXPECT(output.hold(3).back() != nullptr);
}

// The sanitizer's check of dynamic types needs descriptors of its own.
#ifndef __SANITIZE_ADDRESS__
TEST(running_out_of_descriptors_is_an_error_and_never_a_fallback) {
  mla::configure_faults({});
  for (size_t spare = 0; spare < 8; ++spare) {
    const DescriptorShortage shortage(spare);
    expect_error("Too many open files", [] { Output({.for_mla = true}).hold(16); });
  }
  EXPECT(Output({.for_mla = true}).hold(16).back() != nullptr);
  expect_clean_device();
}
#endif

TEST(only_memory_of_the_chosen_kind_may_pass_through) {
  mla::configure_faults({.heaps = Heaps{"system"}});
  const Backend backends[] = {Backend::mla, Backend::dmabuf, Backend::host};
  for (const Backend source : backends) {
    const auto input = Output({.settings = {source}}).acquire();
    EXPECT(Output(Request{}).can_pass_through(input.get()));
    EXPECT(!Output({.sizes = {999}}).can_pass_through(input.get()));
    for (const Backend target : backends) {
      EXPECT(Output({.settings = {target}}).can_pass_through(input.get()) == (source == target));
    }
  }
}

TEST(the_allocator_serves_other_pools) {
  mla::configure_faults({.heaps = Heaps{"system"}});
  const auto allocator = gst::make_allocator(gst::open_heap("system"));
  EXPECT(Output({.allocator = allocator.get()}).origin() == "/dev/dma_heap/system");
  GstAllocationParams params{};
  params.prefix = 64;
  const auto memory = own(gst_allocator_alloc(allocator.get(), 100, &params));
  EXPECT(gst_is_dmabuf_memory(memory.get()) && memory->offset == 64 && memory->size == 100);
  // A copy must not spend contiguous memory.
  EXPECT(!gst_is_dmabuf_memory(own(gst_memory_copy(memory.get(), 0, -1)).get()));
}

}  // namespace
}  // namespace tessera::test
