// The small side of the Lanczos method: its tridiagonal matrix, and what follows from that.
#pragma once

#include <Eigen/Core>
#include <limits>
#include <vector>

namespace unsquare {

// A Ritz vector with value σ is Σ π_j(σ) v_j, where π_j are the Lanczos polynomials. The final σ is
// not known while v_j is at hand, but the vectors π(σ) for σ above the present value are close to a
// space of three dimensions. Three sums of the v_j keep that space, and the first is the present
// Ritz vector. What they lose is known exactly, from the coefficients alone; when it comes to
// matter, the recurrence starts again from the Ritz vector.
class Ritz {
 public:
  static constexpr int kSums = 3;
  using Mix = Eigen::Matrix<double, kSums + 1, kSums>;

  explicit Ritz(double epsilon) : epsilon_(epsilon) {}

  bool starting() const { return diagonal_.empty(); }

  // Takes <v, v> and <v, M v> for the newest Lanczos vector, which is stored unnormalised.
  void extend(double v_v, double v_mv);
  // The next Lanczos vector, as multiples of M v, v and the vector before.
  const Eigen::Vector3d& recurrence() const { return recurrence_; }
  // The new sums, as multiples of the old ones and v.
  const Mix& mix() const { return mix_; }
  double value() const { return value_; }

  // Takes the next vector's squared norm. Returns whether the first sum is within `tolerance`.
  bool settle(double next_norm, double tolerance);

 private:
  // The eigenvalue of the tridiagonal matrix that has `rank` above it.
  double eigenvalue(int rank, double precision) const;
  // π(σ), normalised.
  Eigen::VectorXd polynomials(double sigma, bool eigenvalue) const;

  double epsilon_;
  std::vector<double> diagonal_;                       // α
  std::vector<double> off_diagonal_;                   // β
  Eigen::Matrix<double, Eigen::Dynamic, kSums> sums_;  // Their coefficients, a row for each v_j.
  Eigen::Vector3d recurrence_ = Eigen::Vector3d::Zero();
  Mix mix_ = Mix::Zero();
  double norm_ = 1;
  double value_ = 0;
  double last_coefficient_ = 1;
  double lost_ = 0;

  // These outlast a restart.
  size_t steps_ = 0;
  double second_value_ = -std::numeric_limits<double>::infinity();
  double residual_ = std::numeric_limits<double>::infinity();
  double largest_diagonal_ = 0;
  double largest_off_diagonal_ = 0;
};

}  // namespace unsquare
