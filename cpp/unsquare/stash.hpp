// Keeps working memory between calls, since fresh pages cost as much as a pass.
#pragma once

#include <array>
#include <atomic>
#include <memory>

namespace unsquare {

// Holds one object for each of up to 256 threads. It takes no lock, so a fork cannot leave it
// stuck.
template <class Object>
class Stash {
 public:
  Stash() = default;
  Stash(const Stash&) = delete;
  Stash& operator=(const Stash&) = delete;
  ~Stash() {
    for (auto& slot : slots_) std::unique_ptr<Object>(slot.load()).reset();
  }

  // Null if there is none. Each thread should name its own slot, whose object is in its cache.
  std::unique_ptr<Object> take(size_t preferred) {
    for (size_t turn = 0; turn < slots_.size(); ++turn) {
      if (Object* found = slots_[(preferred + turn) % slots_.size()].exchange(nullptr)) {
        return std::unique_ptr<Object>(found);
      }
    }
    return nullptr;
  }

  void put(size_t preferred, std::unique_ptr<Object> object) {
    for (size_t turn = 0; object && turn < slots_.size(); ++turn) {
      object.reset(slots_[(preferred + turn) % slots_.size()].exchange(object.release()));
    }
  }

 private:
  std::array<std::atomic<Object*>, 256> slots_{};
};

}  // namespace unsquare
