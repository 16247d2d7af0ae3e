#include "tests/ops/table/table.hpp"

namespace tapewind::test {
namespace {

using Reindex = std::function<Index(const Index&)>;

// An op whose result at i is its input at `source(i)`.
Row rearranging(const std::string& name, const Function& op, const Reindex& shape,
                const Reindex& source, const std::vector<BadSample>& bad = {}) {
  return {.name = name,
          .call = [op](const Tensors& in) { return op(in[0]); },
          .reference =
              [=](const Arrays& in) {
                return Array::build(shape(in[0].shape),
                                    [&](const Index& i) { return in[0].at(source(i)); });
              },
          .samples = {{of({2, 5, 3})}, {of({1, 5, 2})}, {of({0, 5, 2})}},
          .bad = bad,
          .large = {{of({40, 5, 33})}}};
}

Array joined(const Arrays& parts, std::size_t axis) {
  Index shape = replaced(parts[0].shape, axis, 0);
  for (const Array& part : parts) shape[axis] += part.shape[axis];
  return Array::build(shape, [&](Index i) {
    auto part = parts.begin();
    for (; i[axis] >= part->shape[axis]; ++part) i[axis] -= part->shape[axis];
    return part->at(i);
  });
}

Rows view_rows() {
  const auto swapped = [](const Index& i) { return Index{i[2], i[1], i[0]}; };
  return {
      {.name = "reshape",
       .call =
           [](const Tensors& in) {
             return reshape(in[0], {-1, 2, 3});
           },
       .reference =
           [](const Arrays& in) {
             return Array{{std::ssize(in[0].data) / 6, 2, 3}, in[0].data};
           },
       .samples = {{of({3, 4})}, {of({2, 6})}, {of({2, 1, 2, 3})}, {of({0, 5})}},
       .bad = {{{of({7})}, "whose 7 elements do not fill [-1, 2, 3]"}}},
      rearranging(
          "transpose", [](const Tensor& x) { return transpose(x, 0, -1); }, swapped, swapped),
      rearranging(
          "permute",
          [](const Tensor& x) {
            return permute(x, {1, -1, 0});
          },
          [](const Index& s) {
            return Index{s[1], s[2], s[0]};
          },
          [](const Index& i) {
            return Index{i[2], i[0], i[1]};
          },
          {{{of({2, 2})}, "must name each of its 2 axes once"}}),
      rearranging(
          "unsqueeze", [](const Tensor& x) { return unsqueeze(x, -2); },
          [](const Index& s) { return inserted(s, 2, 1); },
          [](const Index& i) { return erased(i, 2); },
          {{{of({1, 1, 1, 1, 1, 1, 1, 1})}, "at most 8 axes"}}),
      rearranging(
          "expand",
          [](const Tensor& x) {
            return expand(x, {2, -1, 5, -1});
          },
          [](const Index& s) { return inserted(s, 0, 2); }, [](const Index& i) { return i; },
          {{{of({2, 4, 3})}, "does not broadcast to"}}),
      rearranging(
          "slice", [](const Tensor& x) { return slice(x, 1, -4, 99, 2); },
          [](const Index& s) { return replaced(s, 1, 2); },
          [](const Index& i) { return replaced(i, 1, 1 + 2 * i[1]); }, {{{of({})}, "has no axes"}}),
      rearranging(
          "slice_of_nothing", [](const Tensor& x) { return slice(x, 1, 4, 2); },
          [](const Index& s) { return replaced(s, 1, 0); }, [](const Index& i) { return i; }),
      rearranging(
          "select", [](const Tensor& x) { return select(x, -2, -1); },
          [](const Index& s) { return erased(s, 1); },
          [](const Index& i) { return inserted(i, 1, 4); },
          {{{of({0, 2})}, "index -1 is out of range"}}),
      rearranging(
          "slices_that_tile",
          [](const Tensor& x) {
            return cat({slice(x, 1, 2, 5), slice(x, 1, 0, 2)}, 1);
          },
          [](const Index& s) { return s; },
          [](const Index& i) { return replaced(i, 1, (i[1] + 2) % 5); }),
      rearranging(
          "slices_that_overlap",
          [](const Tensor& x) {
            return cat({slice(x, 1, 0, 3), slice(x, 1, 1, 4)}, 1);
          },
          [](const Index& s) { return replaced(s, 1, 6); },
          [](const Index& i) { return replaced(i, 1, i[1] % 3 + i[1] / 3); }),
  };
}

Rows joining_rows() {
  return {
      {.name = "cat",
       .call = [](const Tensors& in) { return cat(in, -2); },
       .reference = [](const Arrays& in) { return joined(in, in[0].axis(-2)); },
       .samples = {{of({2, 3}), of({0, 3}), of({1, 3})},
                   {of({2, 1, 2}), of({2, 2, 2})},
                   {of({2, 2})},
                   {Arg{{2, 2}, -1, 1, Arg::Kind::constant}, of({1, 2})}},
       .bad = {{{of({2, 3}), of({2, 4})}, "may differ on axis 0 only"}, {{}, "nothing to join"}},
       .large = {Sample(150, of({3, 2, 5})), {of({70, 33}), of({9, 33})}}},
      {.name = "stack",
       .call = [](const Tensors& in) { return stack(in, -1); },
       .reference =
           [](Arrays in) {
             for (Array& part : in) part.shape.push_back(1);
             return joined(in, in[0].axis(-1));
           },
       .samples = {{of({2, 3}), of({2, 3})}, {of({}), of({}), of({})}, {of({0}), of({0})}},
       .bad = {{{of({2}), of({3})}, "part 1 is [3] but part 0 is [2]"}}},
      {.name = "slice_scatter",
       .call = [](const Tensors& in) { return slice_scatter(in[0], in[1], 1, 1, 4, 2); },
       .reference =
           [](const Arrays& in) {
             return Array::build(in[0].shape, [&](const Index& i) {
               return i[1] == 1 || i[1] == 3 ? in[1].at(replaced(i, 1, i[1] / 2)) : in[0].at(i);
             });
           },
       .samples = {{of({2, 5}), of({2, 2})},
                   {of({2, 2, 2}), of({2, 1, 2})},
                   {of({2, 1}), of({2, 0})}},
       .bad = {{{of({2, 5}), of({2, 3})}, "part is [2, 3] but that slice of [2, 5] is [2, 2]"}},
       .large = {{of({40, 6, 33}), of({40, 2, 33})}}},
  };
}

Rows indexing_rows() {
  const auto place = [](double index) { return static_cast<int64_t>(index); };
  const Arg beyond{{2}, 3, 4, Arg::Kind::index};
  const Arg negative{{2}, -1, 0, Arg::Kind::index};
  return {
      {.name = "gather",
       .call = [](const Tensors& in) { return gather(in[0], -1, in[1]); },
       .reference =
           [=](const Arrays& in) {
             return Array::build(in[1].shape, [&](const Index& i) {
               return in[0].at(replaced(i, i.size() - 1, place(in[1].at(i))));
             });
           },
       .samples = {{of({3, 2}), indices({2, 5}, 2)},
                   {of({3}), indices({4}, 3)},
                   {of({2, 3}), indices({2, 0}, 3)}},
       .bad = {{{of({3}), beyond}, "index 3 is out of range"},
               {{of({3}), negative}, "index -1 is out of range"},
               {{of({0}), beyond}, "out of range"},
               {{of({2, 3}), indices({3, 3}, 3)}, "only on axis -1"},
               {{of({3}), of({3})}, "must be int64"}},
       .large = {{of({9, 7, 40}), indices({8, 7, 90}, 40)}}},
      {.name = "index_select",
       .call = [](const Tensors& in) { return index_select(in[0], 1, in[1]); },
       .reference =
           [=](const Arrays& in) {
             return Array::build(replaced(in[0].shape, 1, in[1].shape[0]), [&](const Index& i) {
               return in[0].at(replaced(i, 1, place(in[1].at({i[1]}))));
             });
           },
       .samples = {{of({2, 3}), indices({5}, 3)},
                   {of({2, 3, 2}), indices({1}, 3)},
                   {of({2, 3}), indices({0}, 3)}},
       .bad = {{{of({2, 3}), beyond}, "index 3 is out of range"},
               {{of({2, 3}), indices({2, 2}, 3)}, "must have one axis"}},
       .large = {{of({5, 30, 37}), indices({70}, 30)}}},
      {.name = "embedding",
       .call = [](const Tensors& in) { return embedding(in[0], in[1]); },
       .reference =
           [=](const Arrays& in) {
             const std::size_t last = in[0].shape.size();
             return Array::build(inserted(in[0].shape, last, in[1].shape[1]), [&](const Index& i) {
               return in[1].at({place(in[0].at(erased(i, last))), i[last]});
             });
           },
       .samples = {{indices({2, 3}, 4), of({4, 2})},
                   {indices({}, 4), of({4, 2})},
                   {indices({0}, 4), of({4, 2})}},
       .bad = {{{beyond, of({3, 2})}, "index 3 is out of range"},
               {{beyond, of({4})}, "must be [count, width]"}},
       .large = {{indices({16, 32}, 65), of({65, 48})}}},
  };
}

}  // namespace

Rows shaping_rows() {
  Rows rows = view_rows();
  for (const Rows& more : {joining_rows(), indexing_rows()})
    rows.insert(rows.end(), more.begin(), more.end());
  return rows;
}

}  // namespace tapewind::test
