// result[key] = the sum of the rows of the slots with that key, from a list that is sorted by it.
// Keys that no slot has are not written. See runs.cuh. Requires rows aligned to kWidth elements.
#include "common/sort/keys.cuh"
#include "rank/runs.cuh"
#include "rank/table.cuh"

namespace ck {

// One thread for each span and kWidth columns. `terms` has a row for each slot.
template <class T, class Cell, int kKey, int kWidth>
CK_KERNEL rank_sum_spans(const T* terms, T* result, const Cell* cells, const int* sorted,
                         Compute<T>* carries, int* keys, TableForm form, Divisor packs, int span,
                         VirtualBlock vblock) {
  const Table<Cell> table{cells, form};
  const ItemList list{sorted};
  const int64 cols = packs.value * kWidth, tasks = ceil_div(list.size(), span) * packs.value;
  for (int64 task = global_thread(vblock); task < tasks; task += grid_threads(vblock)) {
    const auto place = divide(task, packs);
    const int begin = place.quotient * span;
    const int64 col = place.remainder * kWidth;
    const auto entry_at = [&](int i) {
      const int slot = list[i];
      return Entry<T, kWidth>::of(key_of<kKey>(table.pair(slot)), terms + slot * cols + col);
    };
    sum_span<kWidth, T>(place.quotient, begin, min(begin + span, list.size()), entry_at,
                        {result + col, cols}, {carries + col, cols}, col ? nullptr : keys);
  }
}

// One thread for each carry and kWidth columns. The first of a run adds up all of it.
template <class T, int kWidth>
CK_KERNEL rank_sum_carries(const Compute<T>* carries, const int* keys, T* result, const int* sorted,
                           Divisor packs, int span, VirtualBlock vblock) {
  constexpr int kAhead = 16;
  using Carry = Entry<Compute<T>, kWidth>;
  const int count = 2 * ceil_div(ItemList{sorted}.size(), span);
  const int64 cols = packs.value * kWidth;
  for (int64 task = global_thread(vblock); task < count * packs.value; task += grid_threads(vblock)) {
    const auto place = divide(task, packs);
    const int first = place.quotient, key = keys[first];
    const int64 col = place.remainder * kWidth;
    if (first > 0 && keys[first - 1] == key) continue;
    const auto carry_at = [&](int i) { return Carry::of(keys[i], carries + i * cols + col); };
    RowSum<Compute<T>, kWidth> sum;
    sum.add(carry_at(first).values);
    // The run goes on in the first carries of the spans that follow.
    int next = (first | 1) + 1;
    for (bool goes_on = next < count && keys[next] == key; goes_on; next += 2 * kAhead) {
      const int stop = min(next + 2 * kAhead, count);
      unrolled_for<kAhead>(next, stop, 2, carry_at, [&](int i, const Carry& carry) {
        if (carry.key == key) sum.add(carry.values);
        goes_on = carry.key == key && i + 2 < count;
      });
    }
    sum.store(result + key * cols + col);
  }
}

}  // namespace ck
