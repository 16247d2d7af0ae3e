/// Files of weights, arrays, tables and training state. docs/formats.md gives each format and its
/// limits.
///
/// A file that cannot be used is an Error that names it and says why. What is read is on the CPU.
/// Every save is atomic and flushed to the disk: if it fails, or the program is killed, the file
/// that was there before stays whole.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapewind/batches.hpp"
#include "tapewind/loader.hpp"
#include "tapewind/state_dict.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::io {

/// Free text that a safetensors file carries beside its tensors.
using Metadata = std::map<std::string, std::string>;

/// The tensors may be on any device. Views are saved by value.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const Metadata& metadata = {});
/// A type that tensors do not have, such as int16 or float8, becomes a wider one.
StateDict load_safetensors(const std::filesystem::path& path);
/// Reads the header only.
Metadata load_safetensors_metadata(const std::filesystem::path& path);

/// Reads a safetensors, .npz or `torch.save` file; the index of a sharded model; or a folder with
/// one of those. Nested dictionaries and lists give dotted names, and numbers and text are left
/// out. A pickle's code is never run: what is no tensor, container or plain value is an error.
/// Types widen as in `load_safetensors`.
StateDict load_weights(const std::filesystem::path& path);

/// The format has no bfloat16, so that is an error.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);
/// In either byte order, and row- or column-major. Types widen as in `load_safetensors`.
Tensor load_npy(const std::filesystem::path& path);

/// For each column that is read, the words that its class numbers stand for; none if it holds
/// numbers.
using Classes = std::vector<std::vector<std::string>>;

/// Whatever is unset is worked out from the file. Where that would be a guess, it is an error that
/// names the option to set.
struct CsvOptions {
  DType dtype = DType::float32;  ///< A cell that it cannot hold is an error.
  /// Reads only the columns of these names, in this order. The others may hold anything.
  std::vector<std::string> columns{};
  std::optional<char> separator{};  ///< A space stands for any run of spaces.
  std::optional<char> decimal{};    ///< '.' or ','. The other may group thousands.
  std::optional<bool> header{};     ///< Whether the first row names the columns.
  int64_t skip_lines = 0;           ///< At the top.
  /// Like `columns`, by position: from 0, or if negative, from the end. It needs no header.
  std::vector<int64_t> positions{};
  bool missing_as_nan = false;  ///< An empty cell, `?`, `NA` and the like are NaN, not errors.
  /// Reads columns of words as class numbers. Where a column's list is empty, it is filled with the
  /// column's words, sorted. Otherwise it numbers them, and any other word is an error. So files
  /// that are read with the same `Classes` agree.
  Classes* classes = nullptr;
};

struct Table {
  /// The values under a name in the header, as [rows]. An unknown name is an error.
  Tensor column(std::string_view name) const;

  std::vector<std::string> names;  ///< Empty if the file has no header.
  Tensor values;                   ///< [rows, columns]
};

/// Reads a table of numbers, which may be gzipped, and may have a header and a title above that.
Table load_csv(const std::filesystem::path& path, const CsvOptions& options = {});

struct Examples {
  Tensor images;  ///< float32 [n, 784], from 0 to 1
  Tensor labels;  ///< int64 [n], from 0 to 9
};

struct Mnist {
  Examples train, test;
};

/// Reads MNIST, or a data set in its format, from a folder that holds either
///  - the four IDX files, named like `train-images-idx3-ubyte` or `train-images.idx3-ubyte`, or
///  - `mnist_train.csv` and `mnist_test.csv`, with or without a header: in each row the label,
///    then 784 pixels from 0 to 255.
///
/// Any of them may be gzipped, with `.gz` added to its name or not.
Mnist load_mnist(const std::filesystem::path& folder);

/// A module, an optimizer, a schedule, a Generator, or a class of your own.
template <class T>
concept Stateful = requires(T& part, const StateDict& state) {
  { part.state_dict() } -> std::convertible_to<StateDict>;
  part.load_state_dict(state);
};

/// Saves and restores the parts of a training run, and with them the random numbers:
///
///     io::Checkpoint checkpoint;
///     checkpoint.track("model", model).track("optimizer", optimizer);
///     checkpoint.track("batches", batches).track("epoch", epoch);
///     if (std::filesystem::exists(path)) checkpoint.load(path);
///
/// Save between steps: gradients are not kept. A resumed run is bit for bit the uninterrupted one;
/// if it uses `fused`, both need `set_fusion(Fusion::always)`.
class Checkpoint {
 public:
  Checkpoint();

  /// These refer to the part, which must stay where it is. A name has no dot in it.
  template <Stateful T>
  Checkpoint& track(const std::string& name, T& part) {
    return add(name, {[&part] { return part.state_dict(); },
                      [&part](const StateDict& state) { part.load_state_dict(state); }});
  }
  Checkpoint& track(const std::string& name, Batches& batches);
  Checkpoint& track(const std::string& name, data::Loader& loader);
  /// It keeps its shape, type and device when it is loaded.
  Checkpoint& track(const std::string& name, Tensor& tensor);
  Checkpoint& track(const std::string& name, int& number);
  Checkpoint& track(const std::string& name, int64_t& number);
  Checkpoint& track(const std::string& name, double& number);

  /// Writes every part's state, as one safetensors file.
  void save(const std::filesystem::path& path) const;
  /// All or nothing. The file must have exactly the parts that are tracked.
  void load(const std::filesystem::path& path);

 private:
  using Undo = std::function<void()>;
  struct Part {
    // What puts the part back as it is now.
    Undo remember() const;

    std::function<StateDict()> state;
    std::function<void(const StateDict&)> load;
    std::function<Undo()> copy{};  // If loading its own state would not do.
  };
  Checkpoint& add(const std::string& name, Part part);
  template <class T>
  Checkpoint& add_number(const std::string& name, T& number);
  template <class T>
  Checkpoint& add_data(const std::string& name, T& source);

  std::map<std::string, Part> parts_;
};

/// The state of one part of a checkpoint, such as the model's weights.
StateDict load_checkpoint_part(const std::filesystem::path& path, const std::string& name);

}  // namespace tapewind::io
