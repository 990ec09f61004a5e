// The properties that name a part of an image, or a size.
#pragma once

#include "core/property.h"
#include "tessera/tensor/frame.h"
#include "tessera/tensor/resize.h"

namespace tessera::gst {

namespace property {
inline const auto region = make_parsed_property(
    "region",
    "x,y,width,height: read only this rectangle, clipped to the image. It is measured in the image "
    "that the caps describe, before any rotation",
    [](const std::string& text) {
      const std::vector<int64_t> values = text::parse_integers(text, "region");
      if (values.size() != 4)
        throw_error("region is ", text::join(values, ","), ", but must be x,y,width,height");
      const Rect rect{values[0], values[1], values[2], values[3]};
      validate_region(rect);
      return rect;
    });
}  // namespace property

/// `region` in the stored frame's coordinates. `image` is FrameLayout::image.
inline std::optional<Rect> read_region(const Settings& settings, const Rect& image = {}) {
  return settings[property::region].transform([&](const Rect& rect) {
    return Rect{image.x + rect.x, image.y + rect.y, rect.width, rect.height};
  });
}

/// Two integers with an x between them. `form` shows their order in messages, as "WxH" does.
inline Property<ImageSize> make_size_property(const char* name, std::string blurb, const char* form,
                                              std::string unset_value = {}) {
  return make_parsed_property(
      name, std::move(blurb),
      [=](const std::string& text) {
        const std::vector<std::string_view> sides = text::split(text, "xX");
        if (sides.size() != 2) throw_error(name, " is '", text, "', but must be ", form);
        return ImageSize{text::parse_integer(sides[0], name), text::parse_integer(sides[1], name)};
      },
      std::move(unset_value));
}

}  // namespace tessera::gst
