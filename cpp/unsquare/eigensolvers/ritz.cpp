#include "unsquare/eigensolvers/ritz.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace unsquare {

void Ritz::solve(double r_r, double r_mr) {
  if (!std::isfinite(r_mr)) {
    throw std::invalid_argument("the operator returned values that are not finite");
  }
  const Products& s = products_;
  Eigen::Matrix3d gram;
  Eigen::Matrix3d shifted;
  gram << s[kXX], s[kXR], s[kXP], s[kXR], r_r, s[kRP], s[kXP], s[kRP], s[kPP];
  shifted << s[kXR], s[kRR], s[kRP], s[kRR], r_mr - value_ * r_r, s[kRExcess], s[kRP], s[kRExcess],
      s[kPExcess];

  // An orthonormal basis, without the directions that are absent or lost in rounding.
  const Eigen::Vector3d unit =
      gram.diagonal().unaryExpr([](double norm) { return norm > 0 ? 1 / std::sqrt(norm) : 0.0; });
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> span(unit.asDiagonal() * gram *
                                                            unit.asDiagonal());
  const Eigen::Index rank = (span.eigenvalues().array() > std::sqrt(epsilon_)).count();
  if (rank == 0) throw std::invalid_argument("the start of an eigensolver must not be zero");
  const Eigen::MatrixXd basis =
      unit.asDiagonal() * span.eigenvectors().rightCols(rank) *
      span.eigenvalues().tail(rank).cwiseSqrt().cwiseInverse().asDiagonal();

  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> pairs(basis.transpose() * shifted * basis);
  scale_ = std::max(scale_, (pairs.eigenvalues().array() + value_).abs().maxCoeff());
  rise_ = pairs.eigenvalues()[rank - 1];
  value_ += rise_;
  weights_ = basis * pairs.eigenvectors().col(rank - 1);
  if (weights_[steps_.empty() ? 1 : 0] < 0) weights_ = -weights_;
}

void Ritz::advance(const Products& products) {
  products_ = products;
  // After the first step p is the start itself, which is no new direction.
  if (steps_.empty()) {
    for (const Product of_p : {kXP, kRP, kPP, kRExcess, kPExcess}) products_[of_p] = 0;
  }
  steps_.push_back(std::sqrt(products[kPP] / products[kXX]));
}

// A small residual proves little: from a random start x lingers at the edge of the bulk before
// the outlier emerges. The steps tell the two apart. There they shrink like 1/t, and towards the
// eigenvector geometrically, so the sum of their geometric continuation is the distance left.
double Ritz::distance() const {
  if (std::sqrt(products_[kRR] / products_[kXX]) <= 4 * epsilon_ * scale_) return 0;
  const size_t window = std::max<size_t>(2, steps_.size() / 8);
  if (steps_.size() <= 2 * window) return std::numeric_limits<double>::infinity();
  const auto path = Eigen::Map<const Eigen::ArrayXd>(&steps_[steps_.size() - 2 * window],
                                                     static_cast<Eigen::Index>(2 * window));
  const double earlier = path.head(path.size() / 2).sum();
  const double recent = path.tail(path.size() / 2).sum();
  if (recent >= earlier) return std::numeric_limits<double>::infinity();
  return recent * recent / (earlier - recent);
}

}  // namespace unsquare
