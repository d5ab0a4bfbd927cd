// The 3 × 3 problem of an LOBPCG step, and the estimate of how far there is still to go.
#pragma once

#include <Eigen/Core>
#include <vector>

namespace unsquare {

// The basis is (x, r, p), with r = (M - λ) x. Products are kept for M - λ, not M: then they are
// small where the steps are, and single precision loses nothing to cancellation.
class Ritz {
 public:
  // Scalar products of the basis; "excess" is (M - λ) p.
  enum Product : unsigned char { kXX, kXR, kXP, kRR, kRP, kPP, kRExcess, kPExcess, kProducts };
  using Products = Eigen::Array<double, kProducts, 1>;

  explicit Ritz(double epsilon) : epsilon_(epsilon) {}

  // Finds the best combination of the basis, given <r, r> and <r, M r>.
  void solve(double r_r, double r_mr);
  // Takes the products of the basis after that step.
  void advance(const Products& products);

  const Eigen::Vector3d& weights() const { return weights_; }
  double value() const { return value_; }
  // How much the last `solve` added to the value.
  double rise() const { return rise_; }
  // The estimated angle from x to the eigenvector; zero once rounding allows no more progress.
  double distance() const;

 private:
  double epsilon_;
  double value_ = 0;
  double rise_ = 0;
  double scale_ = 0;  // The largest modulus of a Ritz value so far.
  Products products_ = Products::Zero();
  Eigen::Vector3d weights_ = Eigen::Vector3d::Zero();
  std::vector<double> steps_;
};

}  // namespace unsquare
