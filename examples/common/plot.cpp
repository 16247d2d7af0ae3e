#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "curves.hpp"

namespace example {
namespace {

constexpr double panel_width = 420;
constexpr double panel_height = 300;

// Round numbers that span some values, and their places on the page.
class Scale {
 public:
  Scale(std::vector<double> values, double least_step, double from, double to)
      : from_(from), to_(to) {
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    if (values.empty()) values.push_back(0);
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    const double rough = std::max({(*high - *low) / 5, std::abs(*high) * 1e-4, least_step});
    step_ = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {2.0, 2.5, 2.0}) step_ *= step_ < rough ? factor : 1;
    first_ = std::floor(*low / step_);
    steps_ = std::max(1, static_cast<int>(std::ceil(*high / step_) - first_));
  }

  double place(double value) const {
    return from_ + (to_ - from_) * (value / step_ - first_) / steps_;
  }
  std::vector<double> ticks() const {
    std::vector<double> all;
    for (int step = 0; step <= steps_; ++step) all.push_back((first_ + step) * step_);
    return all;
  }

 private:
  double from_, to_;
  double step_ = 1;
  double first_ = 0;  // In steps.
  int steps_ = 1;
};

template <class Words>
void draw_text(std::ostream& svg, double x, double y, const char* anchor, const Words& words) {
  svg << "<text x='" << x << "' y='" << y << "' text-anchor='" << anchor << "'>" << words
      << "</text>\n";
}

// A figure that is not finite leaves a gap.
void draw_curve(std::ostream& svg, const Table& table, std::size_t column, const Scale& x,
                const Scale& y) {
  svg << "<path fill='none' stroke='currentColor' stroke-width='2.5' stroke-linecap='round' "
         "stroke-linejoin='round' d='";
  bool joined = false;
  for (const auto& [time, figures] : table.rows) {
    const bool finite = std::isfinite(figures[column]);
    if (finite)
      svg << (joined ? 'L' : 'M') << x.place(time) << ' ' << y.place(figures[column]) << "h0";
    joined = finite;
  }
  svg << "'/>\n";
}

void draw_panel(std::ostream& svg, const Table& table, const std::string& panel) {
  constexpr double left = 60, right = panel_width - 20, top = 35, bottom = panel_height - 45;
  std::vector<std::size_t> columns;
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    if (table.columns[column].panel == panel) columns.push_back(column);
  }
  std::vector<double> times;
  std::vector<double> figures;
  for (const Table::Row& row : table.rows) {
    times.push_back(row.time);
    for (const std::size_t column : columns) figures.push_back(row.figures[column]);
  }
  const Scale x(times, 1, left, right);
  const Scale y(figures, 1e-30, bottom, top);

  for (const double tick : y.ticks()) {
    svg << "<path stroke='#dde1e6' d='M" << left << ' ' << y.place(tick) << 'H' << right << "'/>\n";
    draw_text(svg, left - 6, y.place(tick) + 4, "end", tick);
  }
  for (const double tick : x.ticks()) draw_text(svg, x.place(tick), bottom + 17, "middle", tick);
  draw_text(svg, (left + right) / 2, bottom + 35, "middle", table.time_name);

  constexpr std::array colours{"#0b6bcb", "#d9730d"};
  for (std::size_t index = 0; index < columns.size(); ++index) {
    svg << "<g color='" << colours[index % colours.size()] << "' fill='currentColor'>\n";
    draw_text(svg, left + 150 * static_cast<double>(index), 20, "start",
              table.columns[columns[index]].name);
    draw_curve(svg, table, columns[index], x, y);
    svg << "</g>\n";
  }
}

}  // namespace

std::string plot_svg(const Table& table) {
  std::vector<std::string> panels;
  for (const auto& [name, panel] : table.columns) {
    if (std::find(panels.begin(), panels.end(), panel) == panels.end()) panels.push_back(panel);
  }
  std::ostringstream svg;
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='"
      << panel_width * static_cast<double>(panels.size()) << "' height='" << panel_height
      << "' font-family='sans-serif' font-size='12' fill='#1f2328'>\n"
      << "<rect width='100%' height='100%' fill='white'/>\n";
  double left = 0;
  for (const std::string& panel : panels) {
    svg << "<g transform='translate(" << left << ")'>\n";
    draw_panel(svg, table, panel);
    svg << "</g>\n";
    left += panel_width;
  }
  svg << "</svg>\n";
  return svg.str();
}

}  // namespace example
