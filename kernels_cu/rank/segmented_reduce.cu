// result[key] = the sum of the rows of the slots with that key, from a list of slots sorted by it.
// Keys that no slot has are not written. Rows must be aligned to kWidth elements.
#include "common/sort/keys.cuh"
#include "rank/segmented_reduce.cuh"
#include "rank/table.cuh"

namespace ck {

// One thread per span and kWidth columns. `terms` has a row for each slot.
template <class T, class Entry, int kKey, int kWidth>
CK_KERNEL rank_reduce_spans(const T* terms, T* result, const Entry* entries, const int* sorted,
                            Compute<T>* carries, int* carry_keys, TableLayout layout,
                            Divisor row_vectors, int span_size, VirtualBlock vblock) {
  const Table<Entry> table{entries, layout};
  const ItemList slots{sorted};
  const int64 cols = row_vectors.value * kWidth;
  const int64 tasks = ceil_div(slots.size(), span_size) * row_vectors.value;
  for (int64 task = global_thread(vblock); task < tasks; task += grid_threads(vblock)) {
    const auto [span, vector] = divide(task, row_vectors);
    const int begin = span * span_size;
    const int64 col = vector * kWidth;
    const auto load_item = [&](int i) {
      const int slot = slots[i];
      return KeyValue<T, kWidth>::load(key_of<kKey>(table.pair(slot)), terms + slot * cols + col);
    };
    reduce_span<kWidth, T>(span, begin, min(begin + span_size, slots.size()), load_item,
                           {result + col, cols}, {carries + col, cols}, col ? nullptr : carry_keys);
  }
}

// The fix-up. One thread per carry-out and kWidth columns; a segment's head sums all of it.
template <class T, int kWidth>
CK_KERNEL rank_reduce_carries(const Compute<T>* carries, const int* carry_keys, T* result,
                              const int* sorted, Divisor row_vectors, int span_size,
                              VirtualBlock vblock) {
  constexpr int kUnroll = 16;
  using Carry = KeyValue<Compute<T>, kWidth>;
  const int count = 2 * ceil_div(ItemList{sorted}.size(), span_size);
  const int64 cols = row_vectors.value * kWidth;
  for (int64 task = global_thread(vblock); task < count * row_vectors.value;
       task += grid_threads(vblock)) {
    const auto position = divide(task, row_vectors);
    const int head = position.quotient, key = carry_keys[head];
    const int64 col = position.remainder * kWidth;
    if (head > 0 && carry_keys[head - 1] == key) continue;
    const auto load = [&](int i) { return Carry::load(carry_keys[i], carries + i * cols + col); };
    RowSum<Compute<T>, kWidth> sum;
    sum.add(load(head).values);
    // The segment can continue only in the first carry-out of each later span.
    int next = (head | 1) + 1;
    for (bool continues = next < count && carry_keys[next] == key; continues; next += 2 * kUnroll) {
      const int end = min(next + 2 * kUnroll, count);
      unrolled_for<kUnroll>(next, end, 2, load, [&](int i, const Carry& carry) {
        if (carry.key == key) sum.add(carry.values);
        continues = carry.key == key && i + 2 < count;
      });
    }
    sum.store(result + key * cols + col);
  }
}

}  // namespace ck
