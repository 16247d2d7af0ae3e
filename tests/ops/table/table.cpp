#include "tests/ops/table/table.hpp"

namespace tapewind::test {

const Rows& op_table() {
  static const Rows rows = [] {
    Rows all;
    for (const Rows& family : {elementwise_rows(), reduction_rows(), shaping_rows(), network_rows(),
                               composed_rows(), science_rows(), linalg_rows()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }();
  return rows;
}

}  // namespace tapewind::test
