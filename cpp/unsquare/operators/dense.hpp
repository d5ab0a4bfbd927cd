// A row-major matrix. A pass does both products on a few rows while they are in cache, so it
// reads the matrix once.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <complex>

#include "unsquare/operators/operator.hpp"
#include "unsquare/threads.hpp"

namespace unsquare {

// Entry is T or std::complex<T>. The matrix is not copied and must outlive the operator.
template <class T, class Entry>
class Dense : public Operator<T> {
 public:
  Dense(const Entry* entries, size_t rows, size_t columns)
      : Operator<T>(columns, rows), matrix_(entries, index(rows), index(columns)) {}

  std::vector<Sums> pass(const Block<T>& block, const Rule<T>& rule) const override {
    std::vector<Sums> totals;
    for (const size_t item : block.items) {
      const size_t offset = item * this->signal_stride(block.real);
      if (block.real) {
        totals.push_back(pass_one(block.input + offset, block.output + offset, item, block, rule));
      } else {
        totals.push_back(pass_one(reinterpret_cast<const std::complex<T>*>(block.input + offset),
                                  reinterpret_cast<std::complex<T>*>(block.output + offset), item,
                                  block, rule));
      }
    }
    return totals;
  }

 private:
  template <class Scalar>
  using Vector = Eigen::Matrix<Scalar, Eigen::Dynamic, 1>;
  using Matrix = Eigen::Matrix<Entry, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  static Eigen::Index index(size_t value) { return static_cast<Eigen::Index>(value); }

  template <class Scalar>
  Sums pass_one(const Scalar* input, Scalar* output, size_t item, const Block<T>& block,
                const Rule<T>& rule) const {
    using Field = decltype(Entry{} * Scalar{});
    constexpr bool kRealField = std::is_same_v<Field, T>;
    constexpr size_t kMostShares = 16;
    constexpr size_t kLeastEntries = 65536;
    const size_t rows = this->measurements();
    const size_t entries = rows * this->signal_size();
    const size_t packs = ceil_div(rows, kLanes<T>);
    // The shares do not depend on the threads, so neither does the rounding.
    const size_t shares = std::min({kMostShares, packs, ceil_div(entries, kLeastEntries)});
    const Vector<Field> x =
        block.scale *
        Eigen::Map<const Vector<Scalar>>(input, matrix_.cols()).template cast<Field>();
    Eigen::Matrix<Field, Eigen::Dynamic, Eigen::Dynamic> parts(matrix_.cols(), index(shares));
    std::vector<Sums> sums(shares, Sums::Zero());

    parallel_for(shares, block.threads, [&](size_t share, size_t /*slot*/) {
      auto part = parts.col(index(share));
      part.setZero();
      for (size_t pack = packs * share / shares; pack < packs * (share + 1) / shares; ++pack) {
        const size_t first = pack * kLanes<T>;
        const size_t count = std::min(kLanes<T>, rows - first);
        const auto band = matrix_.middleRows(index(first), index(count));
        std::array<Field, kLanes<T>> storage{};
        T* const scalars = reinterpret_cast<T*>(storage.data());
        Eigen::Map<Vector<Field>> z(storage.data(), index(count));
        z.noalias() = band * x;
        Pack<T> values = load_pack(scalars, kRealField, kLanes<T>);
        sums[share] += rule.apply({&values, 1}, item, first);
        store_pack(scalars, values * block.scale, kRealField, kLanes<T>);
        part.noalias() += band.adjoint() * z;
      }
    });

    Eigen::Map<Vector<Scalar>> result(output, matrix_.cols());
    if constexpr (std::is_same_v<Scalar, Field>) {
      result = parts.rowwise().sum();
    } else {
      result = parts.rowwise().sum().real();
    }
    return sum_parts(sums, 1)[0];
  }

  Eigen::Map<const Matrix> matrix_;
};

}  // namespace unsquare
