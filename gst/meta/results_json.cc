#include "meta/results_json.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace tessera::gst {
namespace {

using OrderedJson = nlohmann::ordered_json;

double round_coordinate(double value) { return std::round(value * 100) / 100; }
double round_score(double value) { return std::round(value * 10000) / 10000; }

OrderedJson convert_classes(const std::vector<ClassResult>& classes) {
  OrderedJson list = OrderedJson::array();
  for (const auto& [class_id, label, score] : classes)
    list.push_back({{"class", class_id}, {"label", label}, {"score", round_score(score)}});
  return list;
}

OrderedJson convert_object(const ObjectResult& object) {
  OrderedJson json{{"id", object.id},
                   {"class", object.class_id},
                   {"label", object.label},
                   {"score", round_score(object.score)}};
  for (const double edge : object.box) json["box"].push_back(round_coordinate(edge));
  if (object.parent_id != 0) json["parent"] = object.parent_id;
  if (object.track_id != 0) json["track"] = object.track_id;
  for (const auto& [x, y, visibility] : object.keypoints)
    json["keypoints"].push_back(
        {round_coordinate(x), round_coordinate(y), round_score(visibility)});
  json["classes"] = convert_classes(object.classes);
  return json;
}

}  // namespace

std::string format_results_json(const FrameResults& results, GstClockTime pts) {
  OrderedJson json{{"pts", GST_CLOCK_TIME_IS_VALID(pts) ? OrderedJson(pts) : OrderedJson()},
                   {"state", name_of(results.state)},
                   {"classes", convert_classes(results.classes)},
                   {"objects", OrderedJson::array()}};
  for (const ObjectResult& object : results.objects)
    json["objects"].push_back(convert_object(object));
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace tessera::gst
