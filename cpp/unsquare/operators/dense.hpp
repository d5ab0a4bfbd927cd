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
      : Operator<T>(columns, rows), matrix_(entries, as_index(rows), as_index(columns)) {}

  Sums pass(const Block<T>& block, const Rule<T>& rule) const override {
    Sums totals = rule.no_sums(block.items.size());
    for (size_t i = 0; i < block.items.size(); ++i) {
      const size_t item = block.items[i];
      const T* const input = block.input + item * this->signal_stride(block.real);
      T* const output = block.output + item * this->signal_stride(block.real);
      using Complex = std::complex<T>;
      totals.col(as_index(i)) =
          block.real ? pass_one(input, output, item, block, rule)
                     : pass_one(reinterpret_cast<const Complex*>(input),
                                reinterpret_cast<Complex*>(output), item, block, rule);
    }
    return totals;
  }

 private:
  template <class Scalar>
  using Vector = Eigen::Matrix<Scalar, Eigen::Dynamic, 1>;
  using Matrix = Eigen::Matrix<Entry, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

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
    Eigen::Matrix<Field, Eigen::Dynamic, Eigen::Dynamic> parts(matrix_.cols(), as_index(shares));
    Sums sums = rule.no_sums(shares);

    parallel_for(shares, block.threads, [&](size_t share, size_t /*slot*/) {
      auto part = parts.col(as_index(share));
      part.setZero();
      for (size_t pack = packs * share / shares; pack < packs * (share + 1) / shares; ++pack) {
        const size_t first = pack * kLanes<T>;
        const size_t count = std::min(kLanes<T>, rows - first);
        const auto band = matrix_.middleRows(as_index(first), as_index(count));
        std::array<Field, kLanes<T>> storage{};
        T* const scalars = reinterpret_cast<T*>(storage.data());
        Eigen::Map<Vector<Field>> z(storage.data(), as_index(count));
        z.noalias() = band * x;
        Pack<T> values = load_pack(scalars, kRealField, kLanes<T>);
        rule.apply({&values, 1}, item, first, column(sums, share));
        store_pack(scalars, values * block.scale, kRealField, kLanes<T>);
        part.noalias() += band.adjoint() * z;
      }
    });

    // Not straight into the output, where the order of the sums would depend on its alignment.
    const Vector<Field> total = parts.rowwise().sum();
    Eigen::Map<Vector<Scalar>> result(output, matrix_.cols());
    if constexpr (std::is_same_v<Scalar, Field>) {
      result = total;
    } else {
      result = total.real();
    }
    return sum_parts(sums, 1);
  }

  Eigen::Map<const Matrix> matrix_;
};

}  // namespace unsquare
