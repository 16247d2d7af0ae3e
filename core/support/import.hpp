// Functions of a library that is not linked, but loaded when the first of them is called.
#pragma once

#include <algorithm>
#include <filesystem>

namespace tapewind::detail {

class LazyLibrary {
 public:
  // `file` is where the build found it. A copy that the process has already comes before that, and
  // the system's search after. `title` is for errors.
  LazyLibrary(const char* title, const std::filesystem::path& file);

  bool is_available() const { return handle_ != nullptr; }
  // What to tell the user if it is not.
  const std::string& error() const { return error_; }
  void* find(const char* symbol) const;

 private:
  const char* title_;
  void* handle_;
  std::string error_;
};

template <std::size_t size>
struct Symbol {
  // NOLINTNEXTLINE: it takes a literal.
  consteval Symbol(const char (&name)[size]) { std::copy_n(name, size, text); }
  char text[size]{};  // NOLINT(modernize-avoid-c-arrays)
};

template <const LazyLibrary& (*library)(), Symbol symbol, class Function>
struct Import;

template <const LazyLibrary& (*library)(), Symbol symbol, class Result, class... Parameters>
struct Import<library, symbol, Result(Parameters...)> {
  static Result call(Parameters... arguments) {
    static const auto function =
        reinterpret_cast<Result (*)(Parameters...)>(library().find(symbol.text));
    return function(arguments...);
  }
};

}  // namespace tapewind::detail

// Hides the global function within a namespace, so that its callers there read as ever. The second
// step sees through headers' macros, which give some functions other names.
#define TAPEWIND_IMPORT(library, name) TAPEWIND_IMPORT_SYMBOL(library, name)
#define TAPEWIND_IMPORT_SYMBOL(library, name) \
  inline constexpr auto name = &::tapewind::detail::Import<library, #name, decltype(::name)>::call
