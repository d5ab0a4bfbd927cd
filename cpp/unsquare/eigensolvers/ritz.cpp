#include "unsquare/eigensolvers/ritz.hpp"

#include <Eigen/QR>
#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace unsquare {
namespace {

double square(double value) { return value * value; }

}  // namespace

void Ritz::extend(double v_v, double v_mv) {
  if (!std::isfinite(v_mv / v_v)) {
    throw std::invalid_argument("the operator returned values that are not finite");
  }
  const double norm = std::sqrt(v_v);
  recurrence_ << 1 / norm, -v_mv / v_v / norm, starting() ? 0 : -off_diagonal_.back() / norm_;
  norm_ = norm;
  diagonal_.push_back(v_mv / v_v);
  largest_diagonal_ = std::max(largest_diagonal_, std::abs(diagonal_.back()));
  ++steps_;

  const auto k = static_cast<Eigen::Index>(diagonal_.size());
  value_ = k == 1 ? diagonal_[0] : eigenvalue(0, 2e-16);
  // Near the rounding level a copy of the top eigenvalue rises through the spectrum.
  if (k > 1 && residual_ > 30 * epsilon_ * (largest_diagonal_ + 2 * largest_off_diagonal_)) {
    second_value_ = std::max(second_value_, eigenvalue(1, 1e-9));
  }
  const double gap =
      k == 1 ? 0 : std::clamp(value_ - second_value_, 0.0, 4 * largest_off_diagonal_);

  Eigen::Matrix<double, Eigen::Dynamic, kSums> wanted(k, kSums);
  wanted << polynomials(value_, true), polynomials(value_ + gap / 2, false),
      polynomials(value_ + 2.5 * gap, false);
  Eigen::Matrix<double, Eigen::Dynamic, kSums + 1> held = Eigen::MatrixXd::Zero(k, kSums + 1);
  held.topLeftCorner(k - 1, kSums) = sums_;
  held(k - 1, kSums) = 1;
  // Until there are three sums, only the rows that stand for a vector take part.
  const Eigen::Index filled = std::min<Eigen::Index>(k - 1, kSums);
  Eigen::MatrixXd basis(k, filled + 1);
  basis << held.leftCols(filled), held.col(kSums);
  const Eigen::MatrixXd projected = basis.transpose() * wanted;
  Eigen::MatrixXd rotation = projected.householderQr().householderQ();
  if (rotation.col(0).dot(projected.col(0)) < 0) rotation.col(0) *= -1;
  const Eigen::Index kept = std::min<Eigen::Index>(k, kSums);
  mix_.setZero();
  mix_.topLeftCorner(filled, kept) = rotation.topLeftCorner(filled, kept);
  mix_.row(kSums).head(kept) = rotation.row(filled).head(kept);
  sums_ = held * mix_;
  mix_.row(kSums) /= norm;

  last_coefficient_ = wanted(k - 1, 0);
  lost_ = (wanted.col(0) - sums_.col(0)).norm();
}

// A small residual alone proves little: from a random start the Ritz value lingers at the edge of
// the bulk before the outlier emerges. For a gap g above a bulk of width W, Chebyshev's model of
// the recurrence gives an angle of about residual / (g³W)^¼. At the edge that stays near 0.2.
bool Ritz::settle(double next_norm, double tolerance) {
  // Any sooner, a tight cluster of eigenvalues can pass for a single one.
  constexpr size_t kStepsToSeeGap = 12;
  off_diagonal_.push_back(std::sqrt(next_norm));
  largest_off_diagonal_ = std::max(largest_off_diagonal_, off_diagonal_.back());
  residual_ = off_diagonal_.back() * std::abs(last_coefficient_);

  double angle = std::numeric_limits<double>::infinity();
  if (residual_ <= 4 * epsilon_ * (largest_diagonal_ + 2 * largest_off_diagonal_)) {
    angle = 0;
  } else if (steps_ >= kStepsToSeeGap && value_ > second_value_) {
    const double gap = value_ - second_value_;
    angle = residual_ / gap * std::pow(std::min(1.0, gap / (4 * largest_off_diagonal_)), 0.25);
  }
  if (std::hypot(angle, lost_) <= std::max(tolerance, 10 * epsilon_)) return true;
  if (angle < lost_ / 3) {
    diagonal_.clear();
    off_diagonal_.clear();
    sums_.resize(0, kSums);
  }
  return false;
}

// Sturm's count: σ - T has a negative pivot for each eigenvalue above σ.
double Ritz::eigenvalue(int rank, double precision) const {
  using Trials = Eigen::Array<double, 8, 1>;
  const double bound = 1.01 * (largest_diagonal_ + 2 * largest_off_diagonal_);
  double low = -bound;
  double width = 2 * bound;
  while (width > precision * bound) {
    width /= Trials::SizeAtCompileTime + 1;
    const Trials sigma = low + width * Trials::LinSpaced(1, Trials::SizeAtCompileTime);
    Trials pivot = sigma - diagonal_[0];
    Trials above = (pivot < 0).cast<double>();
    for (size_t j = 1; j < diagonal_.size(); ++j) {
      pivot = sigma - diagonal_[j] - square(off_diagonal_[j - 1]) / pivot;
      above += (pivot < 0).cast<double>();
    }
    low += width * static_cast<double>((above > rank).count());
  }
  // Strictly above, so that the top eigenvalue leaves every pivot positive.
  return low + width + 4 * precision * bound;
}

// π solves (σ - T) π = 0 but for its last row, so neighbours differ by a pivot over β. A Ritz
// vector that has converged decays towards its end, where only the pivots taken from the bottom
// are accurate: the two sets meet where they agree best (a twisted factorisation).
Eigen::VectorXd Ritz::polynomials(double sigma, bool eigenvalue) const {
  const size_t k = diagonal_.size();
  std::vector<double> down(k);
  std::vector<double> up(k);
  for (size_t j = 0; j < k; ++j) {
    const size_t i = k - 1 - j;
    down[j] = sigma - diagonal_[j] - (j > 0 ? square(off_diagonal_[j - 1]) / down[j - 1] : 0);
    up[i] = sigma - diagonal_[i] - (j > 0 ? square(off_diagonal_[i]) / up[i + 1] : 0);
  }
  const auto misfit = [&](size_t j) { return std::abs(down[j] + up[j] - sigma + diagonal_[j]); };
  size_t twist = k - 1;
  for (size_t j = 0; eigenvalue && j < k; ++j) twist = misfit(j) < misfit(twist) ? j : twist;

  std::vector<double> pi(k, 1.0);
  for (size_t j = twist; j-- > 0;) pi[j] = pi[j + 1] * off_diagonal_[j] / down[j];
  for (size_t j = twist + 1; j < k; ++j) pi[j] = pi[j - 1] * off_diagonal_[j - 1] / up[j];
  return Eigen::Map<Eigen::VectorXd>(pi.data(), static_cast<Eigen::Index>(k)).normalized();
}

}  // namespace unsquare
