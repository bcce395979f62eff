#pragma once

#include <ostream>
#include <string_view>

/// Just enough SVG for bar charts. The picture is complete when this is destroyed.
class Svg {
 public:
  static constexpr std::string_view admitted = "#2166ac";
  static constexpr std::string_view refused = "#e08214";
  static constexpr std::string_view guide = "#bbbbbb";

  Svg(std::ostream& out, double width, double height) : out_{out} {
    out_ << R"(<svg xmlns="http://www.w3.org/2000/svg" font-family="sans-serif" font-size="13" width=")" << width
         << R"(" height=")" << height << R"(" viewBox="0 0 )" << width << ' ' << height << "\">\n";
    box(0, 0, width, height, "white");
  }
  Svg(const Svg&) = delete;
  Svg& operator=(const Svg&) = delete;
  ~Svg() { out_ << "</svg>\n"; }

  void box(double x, double y, double width, double height, std::string_view colour) {
    if (height <= 0) return;
    out_ << "<rect x=\"" << x << "\" y=\"" << y << "\" width=\"" << width << "\" height=\"" << height << "\" fill=\""
         << colour << "\"/>\n";
  }

  /// `anchor` is "start", "middle" or "end".
  void text(double x, double y, std::string_view words, std::string_view anchor = "start") {
    out_ << "<text x=\"" << x << "\" y=\"" << y << "\" text-anchor=\"" << anchor << "\">";
    for (const char c : words) c == '<' || c == '>' || c == '&' ? out_ << "&#" << int{c} << ';' : out_ << c;
    out_ << "</text>\n";
  }

  void legend(double x, double y) {
    box(x, y - 10, 10, 10, admitted);
    text(x + 15, y, "admitted");
    box(x + 90, y - 10, 10, 10, refused);
    text(x + 105, y, "refused");
  }

 private:
  std::ostream& out_;
};
