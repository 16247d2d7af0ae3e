#include "io/weights/torch_pickle.hpp"

#include <set>
#include <variant>

#include "io/weights/pickle.hpp"

namespace tapewind::detail {
namespace {

constexpr std::size_t deepest_nesting = 64;
// Containers may be shared, so that a short pickle stands for a huge tree.
constexpr int most_visits = 10'000'000;
constexpr std::size_t most_tensors = 100'000;
constexpr std::size_t longest_name = 1024;

enum class Role {
  tensor,        // (storage, offset, sizes, strides, requires_grad, hooks, flags)
  typed_tensor,  // The same with a type before the flags, for the types that have no storage class.
  parameter,     // (tensor, ...)
  attributed,    // (one of those above, class, its arguments, attributes)
  no_tensor,
};

const std::map<std::string_view, Role>& roles() {
  static const std::map<std::string_view, Role> roles{
      {"torch._utils._rebuild_tensor", Role::tensor},
      {"torch._utils._rebuild_tensor_v2", Role::tensor},
      {"torch._utils._rebuild_tensor_v3", Role::typed_tensor},
      {"torch._utils._rebuild_parameter", Role::parameter},
      {"torch._utils._rebuild_parameter_with_state", Role::parameter},
      {"torch.nn.parameter.Parameter", Role::parameter},
      {"torch._tensor._rebuild_from_type_v2", Role::attributed},
      {"torch.Size", Role::no_tensor},
      {"torch.Tensor", Role::no_tensor},
      {"torch.device", Role::no_tensor},
      {"torch.torch_version.TorchVersion", Role::no_tensor}};
  return roles;
}

// That of a type or a storage class; otherwise null.
const ElementFormat* torch_format(std::string_view global) {
  static const std::map<std::string_view, std::string_view> storage_classes{
      {"BFloat16Storage", "bfloat16"},    {"BoolStorage", "bool"},
      {"ByteStorage", "uint8"},           {"CharStorage", "int8"},
      {"DoubleStorage", "float64"},       {"FloatStorage", "float32"},
      {"HalfStorage", "float16"},         {"IntStorage", "int32"},
      {"LongStorage", "int64"},           {"ShortStorage", "int16"},
      {"storage.UntypedStorage", "uint8"}};
  constexpr std::string_view package = "torch.";
  if (!global.starts_with(package)) return nullptr;
  std::string_view name = global.substr(package.size());
  if (storage_classes.contains(name)) name = storage_classes.at(name);
  for (const ElementFormat& format : element_formats()) {
    if (format.torch_name == name) return &format;
  }
  return nullptr;
}

const ElementFormat& format_named_by(const Pickled& global) {
  const ElementFormat* format = torch_format(global.as_global());
  if (format == nullptr) fail("its pickle gives {} as a type", excerpt(global.text));
  return *format;
}

Role role_of(const Pickled& global) {
  const auto found = roles().find(global.as_global());
  if (found == roles().end()) fail("its pickle calls {}", excerpt(global.text));
  return found->second;
}

TorchStorage::View view_within(int64_t count, std::string name, const Pickled& arguments) {
  const int64_t offset = arguments[1].as_integer();
  const std::size_t rank = arguments[2].as_sequence().size();
  if (rank > max_rank)
    fail("tensor {} has more than the limit of {} axes", excerpt(name), max_rank);
  Shape shape;
  Strides strides{};
  bool fits = offset >= 0 && offset < count && arguments[3].as_sequence().size() == rank;
  int64_t room = fits ? count - 1 - offset : 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    shape.push_back(arguments[2][axis].as_integer());
    strides[axis] = arguments[3][axis].as_integer();
    if (shape[axis] <= 1) continue;
    fits = fits && strides[axis] >= 0 && strides[axis] <= room / (shape[axis] - 1);
    if (fits) room -= strides[axis] * (shape[axis] - 1);
  }
  const Layout layout(shape, strides);
  if (!fits && layout.numel > 0) {
    fail("tensor {} of shape {} reaches outside its storage of {} elements", excerpt(name), shape,
         count);
  }
  return {std::move(name), layout, fits ? offset : 0};
}

class TensorFinder {
 public:
  TorchStorages find_in(const Pickle& pickle) && {
    // The old format has the bytes of every storage, even one that no name leads to.
    for (const Pickled& object : pickle.objects) {
      if (object.kind == Pickled::Kind::persistent) storage_of(object);
    }
    visit(*pickle.root);
    return std::move(storages_);
  }

 private:
  // Its id is ("storage", class, key, device, count), and in the old format also a window.
  TorchStorage& storage_of(const Pickled& persistent) {
    if (persistent.kind != Pickled::Kind::persistent) fail("has a tensor without a storage");
    const Pickled& id = *persistent.items[0];
    if (id[0].as_text() != "storage" || id[2].as_text().size() > longest_name) {
      fail("its pickle refers to {}, which is no storage", excerpt(id[0].text));
    }
    if (id.items.size() > 5 && id[5].kind != Pickled::Kind::other) {
      fail("has a view of a storage from before PyTorch 0.4; load and save it again there");
    }
    const std::uint64_t bytes = stored_bytes({id[4].as_integer()}, format_named_by(id[1]));
    const auto count = static_cast<std::uint64_t>(id[4].number);
    TorchStorage& storage = storages_.emplace(id[2].text, TorchStorage{count, bytes}).first->second;
    if (storage.bytes != bytes) fail("gives two sizes for the storage {}", excerpt(id[2].text));
    return storage;
  }

  void visit(const Pickled& object) {
    if (++visits_ > most_visits) fail("holds more than the limit of {} values", most_visits);
    if (object.kind == Pickled::Kind::call) return visit_call(*object.items[0], *object.items[1]);
    const bool has_keys = object.kind == Pickled::Kind::dictionary;
    if (!has_keys && object.kind != Pickled::Kind::sequence) return;
    if (path_.size() == deepest_nesting) {
      fail("has a container that holds itself, or more than {} within each other", deepest_nesting);
    }
    for (std::size_t i = 0; i < object.items.size(); ++i) {
      path_.push_back(has_keys ? Key(object.items[i++]) : Key(i));
      visit(*object.items[i]);
      path_.pop_back();
    }
  }

  // A tensor may be wrapped as a parameter, and for its attributes.
  void visit_call(const Pickled& outermost, const Pickled& its_arguments) {
    const Pickled* function = &outermost;
    const Pickled* arguments = &its_arguments;
    for (int wrappers = 0; wrappers <= 2; ++wrappers) {
      const Role role = role_of(*function);
      if (role == Role::no_tensor) return;
      if (role == Role::tensor || role == Role::typed_tensor) return add(role, *arguments);
      const Pickled& first = (*arguments)[0];
      if (role == Role::parameter && first.kind != Pickled::Kind::call) break;
      function = role == Role::parameter ? first.items[0] : &first;
      arguments = role == Role::parameter ? first.items[1] : &(*arguments)[2];
    }
    fail("parameter {} holds no tensor", excerpt(dotted_name()));
  }

  void add(Role role, const Pickled& arguments) {
    std::string name = dotted_name();
    if (!names_.insert(name).second) fail("has two tensors named {}", excerpt(name));
    if (names_.size() > most_tensors) fail("has more than the limit of {} tensors", most_tensors);
    TorchStorage& storage = storage_of(arguments[0]);
    const bool is_typed = role == Role::typed_tensor;
    const ElementFormat& format =
        format_named_by(is_typed ? arguments[6] : (*arguments[0].items[0])[1]);
    if (std::exchange(storage.format, &format) != &format && !storage.views.empty()) {
      fail("tensor {} shares its storage with one of another type; clone() it", excerpt(name));
    }
    if (const std::size_t flags = is_typed ? 7 : 6;
        arguments.items.size() > flags && !arguments[flags].items.empty()) {
      fail("tensor {} is a negated view; call resolve_neg() before saving it", excerpt(name));
    }
    const auto count = static_cast<int64_t>(storage.bytes / format.bytes);
    storage.views.push_back(view_within(count, std::move(name), arguments));
  }

  std::string dotted_name() const {
    std::string name;
    for (const Key& key : path_) {
      if (&key != path_.data()) name += '.';
      if (const std::size_t* position = std::get_if<std::size_t>(&key)) {
        name += std::to_string(*position);
      } else if (const Pickled& given = *std::get<const Pickled*>(key);
                 given.kind == Pickled::Kind::text) {
        name += given.text;
      } else if (given.kind == Pickled::Kind::integer) {
        name += std::to_string(given.number);
      } else {
        fail("has a tensor in {} whose key is neither text nor an integer", excerpt(name));
      }
      if (name.size() > longest_name) {
        fail("the name {} is longer than the limit of {} bytes", excerpt(name), longest_name);
      }
    }
    return name;
  }

  using Key = std::variant<std::size_t, const Pickled*>;

  TorchStorages storages_;
  std::set<std::string> names_;
  std::vector<Key> path_;
  int visits_ = 0;
};

}  // namespace

TorchStorages read_torch_pickle(SizedInput& input) {
  return TensorFinder().find_in(read_pickle(input, [](std::string_view global) {
    return roles().contains(global) || torch_format(global) != nullptr;
  }));
}

}  // namespace tapewind::detail
