#include "io/weights/pickle.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "io/elements.hpp"

namespace tapewind::detail {
namespace {

using Kind = Pickled::Kind;

constexpr std::uint64_t longest_pickle = 100'000'000;
constexpr int most_opcodes = 4'000'000;
constexpr std::size_t longest_line = 256;

// Those that protocols 2 to 5 write, named as in Python's pickletools.
// clang-format off
enum class Opcode : unsigned char {
  proto = 0x80, frame = 0x95, stop = '.', mark = '(', pop = '0', pop_mark = '1',
  none = 'N', newtrue = 0x88, newfalse = 0x89, binfloat = 'G',
  binint1 = 'K', binint2 = 'M', binint = 'J', long1 = 0x8A, long4 = 0x8B,
  short_binunicode = 0x8C, binunicode = 'X', binunicode8 = 0x8D, short_binstring = 'U',
  binstring = 'T', short_binbytes = 'C', binbytes = 'B', binbytes8 = 0x8E, bytearray8 = 0x96,
  empty_tuple = ')', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, tuple = 't',
  empty_list = ']', append = 'a', appends = 'e', empty_set = 0x8F, additems = 0x90,
  frozenset = 0x91, empty_dict = '}', setitem = 's', setitems = 'u',
  binput = 'q', long_binput = 'r', memoize = 0x94, binget = 'h', long_binget = 'j',
  global = 'c', stack_global = 0x93, inst = 'i', reduce = 'R', newobj = 0x81, build = 'b',
  binpersid = 'Q',
};
// clang-format on

constexpr std::array dictionary_types{"builtins.dict", "collections.Counter",
                                      "collections.OrderedDict", "collections.defaultdict"};
constexpr std::array sequence_types{"builtins.frozenset", "builtins.list", "builtins.set",
                                    "collections.deque"};
// What these make is a number, or bytes.
constexpr std::array plain_types{"_codecs.encode",
                                 "builtins.bytearray",
                                 "builtins.bytes",
                                 "builtins.complex",
                                 "builtins.float",
                                 "builtins.int",
                                 "builtins.long",
                                 "numpy._core.multiarray.scalar",
                                 "numpy.core.multiarray.scalar",
                                 "numpy.dtype"};

bool is_among(const auto& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void require_well_formed(bool holds) {
  if (!holds) fail("its pickle is malformed");
}

class Unpickler {
 public:
  Unpickler(SizedInput& input, bool (*is_known)(std::string_view))
      : input_(input), is_known_(is_known) {}

  Pickle run() && {
    for (int count = 0; count < most_opcodes; ++count) {
      const auto opcode = static_cast<Opcode>(number(1));
      if (opcode == Opcode::stop) {
        pickle_.root = &top();
        return std::move(pickle_);
      }
      execute(opcode);
    }
    fail("its pickle has more than the limit of {} opcodes", most_opcodes);
  }

 private:
  using Items = std::vector<Pickled*>;

  void execute(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case proto: bytes(1); return;
      case frame: bytes(8); return;
      case mark: return marks_.push_back(stack_.size());
      case pop: take(1); return;
      case pop_mark: take_marked(); return;

      case binfloat: bytes(8); [[fallthrough]];
      case none: case newtrue: case newfalse: return push({Kind::other});
      case binint1: return push({Kind::integer, static_cast<int64_t>(number(1))});
      case binint2: return push({Kind::integer, static_cast<int64_t>(number(2))});
      case binint: return push_signed(4);
      case long1: return push_signed(number(1));
      case long4: return push_signed(number(4));
      case short_binunicode: case short_binstring: case short_binbytes: return push_text(number(1));
      case binunicode: case binstring: case binbytes: return push_text(number(4));
      case binunicode8: case binbytes8: case bytearray8: return push_text(number(8));

      case empty_tuple: case empty_list: case empty_set: return push({Kind::sequence});
      case tuple1: return push(Kind::sequence, take(1));
      case tuple2: return push(Kind::sequence, take(2));
      case tuple3: return push(Kind::sequence, take(3));
      case tuple: case frozenset: return push(Kind::sequence, take_marked());
      case append: return extend(Kind::sequence, take(1));
      case appends: case additems: return extend(Kind::sequence, take_marked());
      case empty_dict: return push({Kind::dictionary});
      case setitem: return extend(Kind::dictionary, take(2));
      case setitems: return extend(Kind::dictionary, take_marked());

      case binput: return remember(number(1));
      case long_binput: return remember(number(4));
      case memoize: return remember(memo_.size());
      case binget: return recall(number(1));
      case long_binget: return recall(number(4));

      case global: return push_global(line_pair());
      case inst: refuse(line_pair());
      case stack_global: return push_global(text_pair());
      case reduce: case newobj: return call(take(2));
      case build: take(1); return;  // Attributes, such as the `_metadata` of a state dict.
      case binpersid: return push(Kind::persistent, take(1));
      default: fail("its pickle has the opcode {:#04x}, which is not read", static_cast<int>(opcode));
    }
    // clang-format on
  }

  std::string bytes(std::uint64_t count) {
    if (count > room_) fail("its pickle is longer than the limit of {} bytes", longest_pickle);
    room_ -= count;
    return input_.read(count);
  }
  std::uint64_t number(std::size_t size) { return from_little_endian(bytes(size)); }

  std::string line() {
    std::string text;
    while (!(text += bytes(1)).ends_with('\n')) require_well_formed(text.size() < longest_line);
    text.pop_back();
    return text;
  }
  std::string line_pair() {
    const std::string module = line();
    return (module == "__builtin__" ? "builtins" : module) + '.' + line();  // Python 2's name.
  }
  std::string text_pair() {
    const Items parts = take(2);
    return parts[0]->as_text() + '.' + parts[1]->as_text();
  }

  Pickled& top() {
    require_well_formed(!stack_.empty());
    return *stack_.back();
  }
  Items take(std::size_t count) {
    require_well_formed(count <= stack_.size());
    Items taken(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }
  Items take_marked() {
    require_well_formed(!marks_.empty() && marks_.back() <= stack_.size());
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return take(count);
  }

  void push(Pickled object) { stack_.push_back(&pickle_.objects.emplace_back(std::move(object))); }
  void push(Kind kind, Items items) { push({.kind = kind, .items = std::move(items)}); }
  void push_text(std::uint64_t size) { push({.kind = Kind::text, .text = bytes(size)}); }
  void push_signed(std::uint64_t size) {
    std::string digits = bytes(size);
    if (size > sizeof(int64_t)) return push({Kind::other});
    digits.resize(sizeof(int64_t), size > 0 && (digits.back() & 0x80) != 0 ? '\xFF' : '\0');
    push({Kind::integer, static_cast<int64_t>(from_little_endian(digits))});
  }

  void extend(Kind kind, const Items& items) {
    require_well_formed(top().kind == kind && (kind == Kind::sequence || items.size() % 2 == 0));
    top().items.insert(top().items.end(), items.begin(), items.end());
  }

  void remember(std::uint64_t key) { memo_[key] = &top(); }
  void recall(std::uint64_t key) {
    require_well_formed(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  [[noreturn]] static void refuse(std::string_view name) {
    fail(
        "its pickle needs {}, but only dense tensors, containers, numbers and text are read; if it "
        "holds a whole model, save the model's state_dict() instead",
        excerpt(name));
  }
  void push_global(std::string name) {
    if (!is_among(dictionary_types, name) && !is_among(sequence_types, name) &&
        !is_among(plain_types, name) && !is_known_(name)) {
      refuse(name);
    }
    push({.kind = Kind::global, .text = std::move(name)});
  }

  void call(Items parts) {
    const std::string& name = parts[0]->as_global();
    const Items& arguments = parts[1]->as_sequence();
    if (is_among(plain_types, name)) return push({Kind::other});
    const bool is_dictionary = is_among(dictionary_types, name);
    if (!is_dictionary && !is_among(sequence_types, name))
      return push(Kind::call, std::move(parts));
    // A first argument holds the contents, unless it is a defaultdict's factory. It is taken over,
    // since a short pickle could ask for any number of copies.
    if (arguments.empty() || arguments[0]->items.empty()) {
      return push({is_dictionary ? Kind::dictionary : Kind::sequence});
    }
    stack_.push_back(arguments[0]);
    if (is_dictionary && top().kind == Kind::sequence) top() = dictionary_of(top().items);
  }

  // As Python 2 wrote an OrderedDict.
  static Pickled dictionary_of(const Items& pairs) {
    Pickled dictionary{Kind::dictionary};
    for (const Pickled* pair : pairs) {
      require_well_formed(pair->as_sequence().size() == 2);
      dictionary.items.insert(dictionary.items.end(), pair->items.begin(), pair->items.end());
    }
    return dictionary;
  }

  SizedInput& input_;
  bool (*is_known_)(std::string_view);
  std::uint64_t room_ = longest_pickle;
  Pickle pickle_;
  Items stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Pickled*> memo_;
};

}  // namespace

int64_t Pickled::as_integer() const {
  require_well_formed(kind == Kind::integer);
  return number;
}

const std::string& Pickled::as_text() const {
  require_well_formed(kind == Kind::text);
  return text;
}

const std::string& Pickled::as_global() const {
  require_well_formed(kind == Kind::global);
  return text;
}

const std::vector<Pickled*>& Pickled::as_sequence() const {
  require_well_formed(kind == Kind::sequence);
  return items;
}

const Pickled& Pickled::operator[](std::size_t index) const {
  require_well_formed(index < as_sequence().size());
  return *items[index];
}

Pickle read_pickle(SizedInput& input, bool (*is_known)(std::string_view global)) {
  return Unpickler(input, is_known).run();
}

}  // namespace tapewind::detail
