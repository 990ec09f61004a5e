// A .npy file, into a tensor and back into a header.
#include "fuzz.h"
#include "tessera/npy/reader.h"

using namespace tessera;
using namespace fuzz;

FUZZ(input) {
  npy::Header header;
  if (!accepts([&] { header = npy::read_header(input); })) return;
  const npy::Reader reader(header);
  require(npy::read_header(npy::write_header(reader.spec())).spec == reader.spec(),
          "our header reads back as itself");
  const auto elements = std::as_bytes(std::span(input)).subspan(npy::header_bytes(input));
  if (reader.bytes() > elements.size()) return;
  std::vector<std::byte> tensor(reader.bytes());
  reader.read(elements, tensor);
  require(!reader.is_identity() || std::ranges::equal(tensor, elements.first(tensor.size())),
          "an identity moves no byte");
}
