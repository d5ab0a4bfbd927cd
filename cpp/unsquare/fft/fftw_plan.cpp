#include "unsquare/fft/fftw_plan.hpp"

#include <fftw3.h>
#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>

#include "unsquare/buffer.hpp"

namespace unsquare {
namespace {

// Only FFTW's execute calls are thread-safe, and other libraries in the process share its planner.
// So FFTW is told to lock it for everybody.
[[maybe_unused]] const bool kLockPlanner = [] {
  fftw_make_planner_thread_safe();
  fftwf_make_planner_thread_safe();
  return true;
}();

// A fork waits for our planning, or the child would inherit that lock with nobody to release it.
std::mutex planner;  // NOLINT(*-avoid-non-const-global-variables)
[[maybe_unused]] const int kHoldPlannerOverFork =
    pthread_atfork([] { planner.lock(); }, [] { planner.unlock(); }, [] { planner.unlock(); });

template <class T>
struct Fftw;

template <>
struct Fftw<float> {
  using Plan = fftwf_plan;
  using Complex = fftwf_complex;
  static constexpr auto kPlan = fftwf_plan_guru64_dft;
  static constexpr auto kExecute = fftwf_execute_dft;
  static constexpr auto kDestroy = fftwf_destroy_plan;
  static constexpr auto kInitThreads = fftwf_init_threads;
  static constexpr auto kSetThreads = fftwf_plan_with_nthreads;
#ifdef UNSQUARE_FFTW_TELLS_THREADS
  static constexpr auto kThreads = fftwf_planner_nthreads;
#endif
};

template <>
struct Fftw<double> {
  using Plan = fftw_plan;
  using Complex = fftw_complex;
  static constexpr auto kPlan = fftw_plan_guru64_dft;
  static constexpr auto kExecute = fftw_execute_dft;
  static constexpr auto kDestroy = fftw_destroy_plan;
  static constexpr auto kInitThreads = fftw_init_threads;
  static constexpr auto kSetThreads = fftw_plan_with_nthreads;
#ifdef UNSQUARE_FFTW_TELLS_THREADS
  static constexpr auto kThreads = fftw_planner_nthreads;
#endif
};

template <class T>
auto* as_complex(T* values) {
  return reinterpret_cast<Fftw<T>::Complex*>(values);
}

// The planner's number of threads, once any planning on another thread has ended. Planning lowers
// the number as it goes, and at its end puts back the one that it found.
template <class T>
int settled_threads() {
  // Only planning waits for FFTW's lock, so plan for one point.
  const fftw_iodim64 axis{1, 1, 1};
  typename Fftw<T>::Complex point{};
  Fftw<T>::kDestroy(
      Fftw<T>::kPlan(1, &axis, 0, &axis, &point, &point, FFTW_FORWARD, FFTW_ESTIMATE));
  return Fftw<T>::kThreads();
}

// Another library may have raised that number, and gets it back. Before FFTW 3.3.9 it cannot be
// read, so it is left alone.
template <class T, class Make>
Fftw<T>::Plan plan_for_one_thread(Make make) {
  if constexpr (requires { Fftw<T>::kThreads; }) {
    // Their planning may undo a change, so each is checked. With MKL loaded none ever holds.
    constexpr int kMostTries = 100;
    int theirs = 1;
    for (int tries = 0; tries < kMostTries; ++tries) {
      const int now = settled_threads<T>();
      // If they use FFTW's OpenMP library, ours is not initialised, and would reset the planner.
      if (now == 1 || Fftw<T>::kInitThreads() == 0) break;
      theirs = std::max(theirs, now);
      Fftw<T>::kSetThreads(1);
    }
    auto* const plan = make();
    for (int tries = 0; theirs > 1 && tries < kMostTries && settled_threads<T>() < theirs;
         ++tries) {
      Fftw<T>::kSetThreads(theirs);
    }
    return plan;
  }
  return make();
}

// FFTW aborts the process if an allocation fails. Asking first for more than it will take turns
// that into std::bad_alloc.
void require_room(size_t bytes) {
  void* volatile const room = ::operator new(bytes);
  ::operator delete(room);
}

}  // namespace

template <class T>
FftwPlan<T>::FftwPlan(const std::vector<size_t>& shape, const Batch& batch) {
  std::vector<fftw_iodim64> axes(shape.size());
  size_t size = 1;
  for (size_t axis = shape.size(); axis-- > 0; size *= shape[axis]) {
    const auto stride = static_cast<ptrdiff_t>(size);
    axes[axis] = {static_cast<ptrdiff_t>(shape[axis]), stride, stride};
  }
  const fftw_iodim64 loop{static_cast<ptrdiff_t>(batch.count),
                          static_cast<ptrdiff_t>(batch.input_pitch),
                          static_cast<ptrdiff_t>(batch.output_pitch)};
  const Buffer<T> input(2 * (size + (batch.count - 1) * batch.input_pitch));
  const Buffer<T> output(2 * (size + (batch.count - 1) * batch.output_pitch));
  constexpr size_t kPlannerTables = size_t{1} << 20U;
  require_room(kPlannerTables + 32 * size * sizeof(T));
  room_to_run_ = 16 * size * sizeof(T);
  std::unique_lock lock(planner);
  // Estimated plans need no pause at the first call and give the same result in every run.
  auto* const plan = plan_for_one_thread<T>([&] {
    return Fftw<T>::kPlan(static_cast<int>(axes.size()), axes.data(), batch.count > 1 ? 1 : 0,
                          &loop, as_complex(input.data()), as_complex(output.data()), FFTW_FORWARD,
                          FFTW_ESTIMATE | FFTW_DESTROY_INPUT);
  });
  lock.unlock();
  if (plan == nullptr) throw std::invalid_argument("FFTW has no plan for this shape");
  plan_.reset(plan, [](Fftw<T>::Plan finished) {
    const std::scoped_lock held(planner);
    Fftw<T>::kDestroy(finished);
  });
}

template <class T>
void FftwPlan<T>::run(T* input, T* output) const {
  require_room(room_to_run_);
  Fftw<T>::kExecute(static_cast<Fftw<T>::Plan>(plan_.get()), as_complex(input), as_complex(output));
}

template class FftwPlan<float>;
template class FftwPlan<double>;

}  // namespace unsquare
