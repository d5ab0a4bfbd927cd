#include "unsquare/threads.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace unsquare {
namespace {

using Body = std::function<void(size_t, size_t)>;

// Spinning bridges the gap between two sweeps. Past that, sleeping frees the core for whoever
// holds the others up.
template <class Ready>
bool spin_until(Ready ready, std::chrono::microseconds most) {
  const auto deadline = std::chrono::steady_clock::now() + most;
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
    if (!spin_until(ready, std::chrono::microseconds(60))) {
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

// It has as many threads as loops have asked for at one time, whatever the machine has.
class Pool {
 public:
  // Asks for help with a loop, for as long as it lives.
  class Hire {
   public:
    Hire(Pool& pool, const std::shared_ptr<Loop>& loop, size_t helpers)
        : pool_(pool), loop_(loop.get()), helpers_(helpers) {
      std::unique_lock lock(pool.mutex_);
      pool.requests_.push_back({loop, helpers});
      pool.waiting_ = pool.requests_.size();
      pool.wanted_ += helpers;
      while (pool.started_ < pool.wanted_ && pool.start_thread()) ++pool.started_;
      lock.unlock();
      for (size_t helper = 0; helper < helpers; ++helper) pool.requested_.notify_one();
    }
    Hire(const Hire&) = delete;
    Hire& operator=(const Hire&) = delete;
    ~Hire() {
      const std::scoped_lock lock(pool_.mutex_);
      std::erase_if(pool_.requests_, [&](const Request& r) { return r.loop.get() == loop_; });
      pool_.waiting_ = pool_.requests_.size();
      pool_.wanted_ -= helpers_;
    }

   private:
    Pool& pool_;
    const Loop* loop_;
    size_t helpers_;
  };

 private:
  struct Request {
    std::shared_ptr<Loop> loop;
    size_t slot;  // The highest that no thread has taken.
  };

  // If the system refuses a thread, loops go on with the threads that they have.
  //
  // A thread's record of exceptions is allocated at its first use, and failing to do so ends the
  // process. So the thread takes it at once, from room that has been kept, while its caller waits.
  bool start_thread() {
    constexpr size_t kRoom = size_t{1} << 20U;
    void* const room = mmap(nullptr, kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return false;
    std::atomic<bool> ready{false};
    try {
      std::thread([this, room, &ready] {
        munmap(room, kRoom);
        [[maybe_unused]] const volatile int kept = std::uncaught_exceptions();
        ready = true;
        serve();
      }).detach();
    } catch (const std::exception&) {
      munmap(room, kRoom);
      return false;
    }
    while (!ready) std::this_thread::yield();
    return true;
  }

  [[noreturn]] void serve() {
    while (true) {
      const Request request = next_request();
      request.loop->work(request.slot);
    }
  }

  Request next_request() {
    std::unique_lock lock(mutex_, std::defer_lock);
    // Long enough for Python to get from one pass to the next.
    constexpr std::chrono::microseconds kBetweenPasses(300);
    if (!spin_until([&] { return waiting_ > 0 && lock.try_lock(); }, kBetweenPasses)) lock.lock();
    requested_.wait(lock, [&] { return !requests_.empty(); });
    Request request = requests_.front();
    if (--requests_.front().slot == 0) requests_.pop_front();
    waiting_ = requests_.size();
    return request;
  }

  std::mutex mutex_;
  std::condition_variable requested_;
  std::deque<Request> requests_;
  std::atomic<size_t> waiting_{0};  // How many there are, for threads that spin.
  size_t wanted_ = 0;
  size_t started_ = 0;
};

// Never destroyed: a forked child has none of its threads, and exit need not wait for them.
std::atomic<Pool*> shared_pool{nullptr};  // NOLINT(*-avoid-non-const-global-variables)
[[maybe_unused]] const int kForgetPoolInChild =
    pthread_atfork(nullptr, nullptr, [] { shared_pool = nullptr; });

Pool& pool() {
  Pool* current = shared_pool;
  if (current != nullptr) return *current;
  auto fresh = std::make_unique<Pool>();
  return shared_pool.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

}  // namespace

size_t useful_threads(size_t threads, size_t values) {
  constexpr size_t kValuesPerThread = 16384;
  return std::max<size_t>(1, std::min(threads, values / kValuesPerThread));
}

void parallel_for(size_t count, size_t threads, const Body& body) {
  const size_t slots = std::min(threads, count);
  if (slots <= 1) {
    for (size_t index = 0; index < count; ++index) body(index, 0);
    return;
  }
  const auto loop = std::make_shared<Loop>(count, slots, body);
  const Pool::Hire hired(pool(), loop, slots - 1);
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
