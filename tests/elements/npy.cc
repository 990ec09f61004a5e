// npyenc and npydec on a stream. tests/usage checks them against NumPy itself.
#include "elements/harness.h"
#include "support/temporary_directory.h"

namespace tessera::test {
namespace {

constexpr const char* npy_caps = "application/x-npy";

Bytes file_of(std::string_view fields, const Bytes& elements) {
  Bytes file{0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, static_cast<uint8_t>(fields.size()), 0};
  file.insert(file.end(), fields.begin(), fields.end());
  file.insert(file.end(), elements.begin(), elements.end());
  return file;
}

Bytes file_of(std::string_view type, std::string_view shape, const Bytes& elements,
              std::string_view fortran = "False") {
  return file_of(text::concat("{'descr': ", type, ", 'fortran_order': ", fortran,
                              ", 'shape': ", shape, ", }\n"),
                 elements);
}

}  // namespace

TEST(each_tensor_of_a_buffer_is_a_file_of_its_own_size) {
  Harness harness("npyenc", tensor_caps("3:2,2", "int16,uint8"));
  for (int round = 0; round < 3; ++round) {
    const Bytes first = harness.convert(ramp(14));
    const Bytes second = read_as(harness.pull());
    EXPECT(first.size() == 128 + 12 && second.size() == 128 + 2 && second.back() == 13);
    EXPECT(std::string(first.begin() + 10, first.end())
               .starts_with("{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }"));
  }
}

TEST(video_is_saved_as_rgb_without_its_padding) {
  Harness harness("npyenc ! npydec", video_caps("BGR", 1, 2));
  expect_values(harness.convert(ramp(8)), {2, 1, 0, 6, 5, 4});
  harness.expect_fields("dimensions=3:1:2:1 types=uint8");
}

TEST(rejects_tensors_that_npy_cannot_represent) {
  Harness("npyenc", tensor_caps("4", "bfloat16"))
      .expect_rejection(make_buffer(ramp(8)), {"bfloat16", "detessdequant"});
  Harness("npyenc", tiled_caps("1:4:4:1", "int8", "mla:4x4x1"))
      .expect_rejection(make_buffer(ramp(16)), {"mla:4x4x1", "detessdequant"});
}

TEST(timestamps_survive_the_round_trip) {
  Harness harness("npyenc ! npydec", tensor_caps("4", "uint8"));
  Buffer buffer = make_buffer(ramp(4));
  GST_BUFFER_PTS(buffer.get()) = 5 * GST_SECOND;
  EXPECT(GST_BUFFER_PTS(harness.convert(std::move(buffer)).get()) == 5 * GST_SECOND);
  harness.expect_fields("framerate=30/1");
}

TEST(accepts_files_in_any_chunk_sizes) {
  Bytes stream = file_of("'>u2'", "(2, 3)", ramp(12), "True");
  const Bytes second = file_of("'|b1'", "()", {1});
  stream.insert(stream.end(), second.begin(), second.end());
  for (const size_t chunk : {1, 7, 64, 1000}) {
    Harness harness("npydec", npy_caps);
    for (size_t at = 0; at < stream.size(); at += chunk) {
      const size_t size = std::min(chunk, stream.size() - at);
      EXPECT(harness.push(make_byte_buffer(&stream[at], size)) == GST_FLOW_OK);
    }
    expect_values(read_as(harness.pull()), {1, 0, 5, 4, 9, 8, 3, 2, 7, 6, 11, 10});
    expect_values(read_as(harness.pull()), {1});
    harness.expect_fields("dimensions=1 types=uint8");
    harness.send(gst_event_new_eos());
    EXPECT(harness.take_errors().empty());
  }
}

TEST(flush_or_restart_discards_a_partial_file) {
  const Bytes file = file_of("'|u1'", "(4,)", ramp(4));
  Harness harness("npydec", npy_caps);
  harness.push(make_byte_buffer(file.data(), file.size() - 1));
  harness.flush();
  expect_values(harness.convert(file), ramp(4));
  harness.push(make_byte_buffer(file.data(), 20));
  harness.restart(npy_caps);
  expect_values(harness.convert(file), ramp(4));
}

TEST(downstream_may_set_rank_and_add_fields) {
  Harness harness("npydec", npy_caps, "other/tensors,dimensions=(string)2:2:1:1,layout=NCHW");
  expect_values(harness.convert(file_of("'|u1'", "(2L,2L)", ramp(4))), ramp(4));
  harness.expect_fields("dimensions=2:2:1:1 layout=NCHW");
}

TEST(rejects_malformed_npy_files) {
  const std::vector<std::pair<Bytes, std::string>> files{
      {file_of("'|O'", "(1,)", ramp(8)), "object array"},
      {file_of("[('a', '<i4')]", "(1,)", ramp(4)), "structured array"},
      {file_of("'<c8'", "(1,)", ramp(8)), "'<c8'"},
      {file_of("'<f4'", "(100,)", ramp(8)), "truncated: it has 8 of the 400 bytes"},
      {file_of("'<f4'", "(1,)", ramp(8)), "more than the 4 bytes"},
      {file_of("'<f4'", "(0, 3)", {}), "dimension of 0"},
      {file_of("'<f4'", "(-1,)", {}), "dimension of -1"},
      {file_of("'<f4'", "(65536, 65536)", {}), "2 GiB"},
      {file_of("'<f4'", "(4294967296, 4294967296)", {}), "overflows"},
      {file_of("'<f4'", "(1,1,1,1,1,1,1,1,1)", ramp(4)), "rank 9"},
      {file_of("'<f4'", "(1,)", ramp(4), "maybe"), "True or False"},
      {file_of("{'descr': '<f4'}", ramp(4)), "lacks fortran_order and shape"},
      {file_of("{'shape': (1,), 'shape': (2,)}", {}), "stray key 'shape'"},
      {from_hex("934E554D5059 0400 00000000"), "version 4.0"},
      {from_hex("934E554D5059 0200 FFFFFFFF"), "1 MiB"},
      {from_hex("934E554D5059 0100 7600 7B27"), "truncated"},
      {from_hex("504B0304"), ".npz"},
  };
  for (const auto& [file, cause] : files) {
    Harness harness("npydec", npy_caps);
    harness.push(make_buffer(file));
    harness.send(gst_event_new_eos());
    harness.expect_one_error({cause});
    EXPECT(harness.count_queued_buffers() == 0, cause);
  }
}

TEST(reads_large_fortran_arrays_in_chunks) {
  for (const auto& [rows, columns, depth] :
       {std::array{300, 301, 3}, {3, 70001, 2}, {140001, 2, 2}}) {
    std::vector<uint16_t> expected(rows * columns * depth);
    const Bytes elements = noise(2 * expected.size());
    for (int i = 0; i < std::ssize(expected); ++i) {
      const int index = i / depth / columns + rows * (i / depth % columns + columns * (i % depth));
      expected[i] = elements[2 * index] << 8 | elements[2 * index + 1];
    }
    const Bytes file =
        file_of("'>u2'", text::concat('(', rows, ',', columns, ',', depth, ')'), elements, "True");
    Harness harness("npydec", npy_caps);
    for (size_t offset = 0; offset < file.size(); offset += 4096) {
      harness.push(make_byte_buffer(&file[offset], std::min<size_t>(4096, file.size() - offset)));
    }
    EXPECT(read_as<uint16_t>(harness.pull()) == expected, rows);
  }
}

TEST(npydec_releases_input_before_the_file_is_complete) {
  const Bytes file = file_of("'|u1'", "(2097152,)", Bytes(2 << 20));
  Harness harness("npydec", npy_caps);
  std::vector<Buffer> chunks;
  for (size_t offset = 0; offset + 4096 < file.size(); offset += 4096) {
    harness.push(gst::ref(chunks.emplace_back(make_byte_buffer(&file[offset], 4096)).get()));
  }
  const auto held_count = std::ranges::count_if(
      chunks, [](const Buffer& chunk) { return !gst_buffer_is_writable(chunk.get()); });
  EXPECT(held_count * 4096 < std::ssize(file) / 5, held_count);
}

TEST(gaps_preroll_a_sink_behind_npydec) {
  const auto pipeline = gst::ref(gst_parse_launch(
      "videotestsrc ! preproc batch-size=1 ! npyenc ! npydec ! queue ! fakesink", nullptr));
  gst_element_set_state(pipeline.get(), GST_STATE_PAUSED);
  const GstStateChangeReturn result =
      gst_element_get_state(pipeline.get(), nullptr, nullptr, 60 * GST_SECOND);
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
  EXPECT(result == GST_STATE_CHANGE_SUCCESS);
}

TEST(an_empty_file_is_an_empty_stream) {
  Harness harness("npydec", npy_caps);
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_BYTES);
  harness.send(gst_event_new_segment(&segment));
  harness.send(gst_event_new_eos());
  EXPECT(harness.take_events(GST_EVENT_EOS).size() == 1 && harness.take_errors().empty());
}

TEST(seeks_in_time_among_files_of_different_sizes) {
  std::string stream;
  for (int index = 0; index < 40; ++index) {
    const int size = 1000 + index / 3;
    stream.append_range(file_of("'|u1'", text::concat('(', size, ",)"), Bytes(size, index)));
  }
  const TemporaryDirectory directory;
  const auto pipeline = gst::ref(gst_parse_launch(
      text::concat("filesrc location=", directory.write("stream.npy", stream),
                   " ! application/x-npy,framerate=10/1 ! npydec ! appsink name=sink sync=false")
          .c_str(),
      nullptr));
  const auto sink = own(gst_bin_get_by_name(GST_BIN(pipeline.get()), "sink"));
  const auto pull_sample = [&](const char* signal) {
    GstSample* sample = nullptr;
    g_signal_emit_by_name(sink.get(), signal, &sample);
    return own(sample);
  };
  gst_element_set_state(pipeline.get(), GST_STATE_PAUSED);
  pull_sample("pull-preroll");
  // The first target lies beyond the files that have been read.
  for (const int index : {25, 7, 39, 0, 11}) {
    const GstClockTime time = index * GST_SECOND / 10;
    EXPECT(gst_element_seek(pipeline.get(), 1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                            GST_SEEK_TYPE_SET, time + GST_MSECOND, GST_SEEK_TYPE_SET,
                            time + GST_SECOND / 5));
    const Buffer buffer = gst::ref(gst_sample_get_buffer(pull_sample("pull-preroll").get()));
    EXPECT(
        GST_BUFFER_PTS(buffer.get()) == time && read_as(buffer) == Bytes(1000 + index / 3, index),
        index);
  }
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  int sample_count = 0;
  while (pull_sample("pull-sample")) ++sample_count;
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
  EXPECT(sample_count == 2, sample_count);
}

}  // namespace tessera::test
