#include "unsquare/threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <vector>

namespace unsquare {
namespace {

using Body = std::function<void(size_t, size_t)>;

// Spinning bridges the gap between two sweeps. Past that, sleeping frees the core for whoever
// holds the others up.
template <class Ready>
bool spin_until(Ready ready) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(60);
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

class Loop {
 public:
  Loop(size_t count, size_t slots, const Body& body) : body_(&body), shares_(slots), left_(count) {
    for (size_t slot = 0; slot < slots; ++slot) {
      shares_[slot].next = count * slot / slots;
      shares_[slot].end = count * (slot + 1) / slots;
    }
  }

  // Takes the slot's own share first, so that data stays in one core's cache from loop to loop.
  void work(size_t slot) {
    size_t done = 0;
    for (size_t turn = 0; turn < shares_.size(); ++turn) {
      Share& share = shares_[(slot + turn) % shares_.size()];
      for (size_t index = share.next++; index < share.end; index = share.next++, ++done) {
        try {
          (*body_)(index, slot);
        } catch (...) {
          const std::scoped_lock lock(mutex_);
          if (!error_) error_ = std::current_exception();
        }
      }
    }
    if (done > 0 && left_.fetch_sub(done) == done) {
      const std::scoped_lock lock(mutex_);
      finished_.notify_one();
    }
  }

  void wait() {
    const auto ready = [&] { return left_ == 0; };
    if (!spin_until(ready)) {
      std::unique_lock lock(mutex_);
      finished_.wait(lock, ready);
    }
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(64) Share {
    std::atomic<size_t> next;
    size_t end = 0;
  };
  const Body* body_;  // A late helper finds no index left, so it never follows this.
  std::vector<Share> shares_;
  std::atomic<size_t> left_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::exception_ptr error_;
};

// If the system refuses a thread, loops go on with the threads that they have.
struct TolerantEnvironment : Eigen::StlThreadEnvironment {
  // NOLINTNEXTLINE(readability-identifier-naming): the name is Eigen's.
  static EnvThread* CreateThread(std::function<void()> work) try {
    const auto start = [work = std::move(work)] {
      // A thread's record of exceptions is allocated at its first use, and failing to do so ends
      // the process: so that use must not be a std::bad_alloc.
      [[maybe_unused]] const volatile int kept = std::uncaught_exceptions();
      work();
    };
    return std::make_unique<EnvThread>(start).release();
  } catch (const std::system_error&) {
    return nullptr;
  }
};

struct Pool {
  std::atomic<size_t> waiting{0};  // Requests for help that no thread has taken yet.
  Eigen::ThreadPoolTempl<TolerantEnvironment> helpers;

  explicit Pool(size_t size) : helpers(static_cast<int>(size)) {}
};

// Never destroyed: a forked child has none of its threads, and exit need not wait for them.
std::atomic<Pool*> shared_pool{nullptr};  // NOLINT(*-avoid-non-const-global-variables)
[[maybe_unused]] const int kForgetPoolInChild =
    pthread_atfork(nullptr, nullptr, [] { shared_pool = nullptr; });

Pool& pool() {
  Pool* current = shared_pool;
  if (current != nullptr) return *current;
  auto fresh = std::make_unique<Pool>(max_threads() - 1);
  return shared_pool.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

}  // namespace

size_t max_threads() {
  static const size_t kCores = std::max(1U, std::thread::hardware_concurrency());
  return kCores;
}

size_t useful_threads(size_t threads, size_t values) {
  constexpr size_t kValuesPerThread = 16384;
  return std::max<size_t>(1, std::min({threads, max_threads(), values / kValuesPerThread}));
}

void parallel_for(size_t count, size_t threads, const Body& body) {
  const size_t slots = std::min({threads, max_threads(), count});
  if (slots <= 1) {
    for (size_t index = 0; index < count; ++index) body(index, 0);
    return;
  }
  Pool& shared = pool();
  const auto loop = std::make_shared<Loop>(count, slots, body);
  // Requests must not pile up while the helpers are kept from running.
  for (size_t slot = 1; slot < slots && shared.waiting < 2 * max_threads(); ++slot) {
    ++shared.waiting;
    shared.helpers.Schedule([loop, slot, &shared] {
      --shared.waiting;
      loop->work(slot);
      spin_until([&] { return shared.waiting > 0; });
    });
  }
  loop->work(0);
  loop->wait();
}

Eigen::ArrayXXd sum_parts(const Eigen::ArrayXXd& parts, size_t groups) {
  Eigen::ArrayXXd totals(parts.rows(), groups);
  for (Eigen::Index group = 0; group < totals.cols(); ++group) {
    const Eigen::Index run = parts.cols() / totals.cols();
    totals.col(group) = parts.middleCols(group * run, run).rowwise().sum();
  }
  return totals;
}

}  // namespace unsquare
