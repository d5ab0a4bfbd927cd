#include "unsquare/fft/fftw_plan.hpp"

#include <fftw3.h>
#include <pthread.h>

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
};

template <>
struct Fftw<double> {
  using Plan = fftw_plan;
  using Complex = fftw_complex;
  static constexpr auto kPlan = fftw_plan_guru64_dft;
  static constexpr auto kExecute = fftw_execute_dft;
  static constexpr auto kDestroy = fftw_destroy_plan;
};

template <class T>
auto* as_complex(T* values) {
  return reinterpret_cast<Fftw<T>::Complex*>(values);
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
  auto* const plan =
      Fftw<T>::kPlan(static_cast<int>(axes.size()), axes.data(), batch.count > 1 ? 1 : 0, &loop,
                     as_complex(input.data()), as_complex(output.data()), FFTW_FORWARD,
                     FFTW_ESTIMATE | FFTW_DESTROY_INPUT);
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
