// offsets[key] = where that key's segment starts in a sorted list, for keys up to and including
// key_count. One thread per key, by binary search. A one-pass sort gets these from its scan.
// `bin_offsets` are the last pass's, and narrow the search to one bin of the highest digit.
#include "common/sort/keys.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class Element, class Keys, bool kKeyed>
CK_KERNEL segment_offsets(const Element* data, const int* sorted, const int* bin_offsets,
                          int* offsets, KeyLayout layout, RadixDigit digit, VirtualBlock vblock) {
  const Keys keys{data, layout};
  const ItemList list{sorted};
  if (global_thread(vblock) > layout.key_count) return;
  const int key = global_thread(vblock), bin = key >> digit.shift;
  const int low = bin_offsets[bin], high = bin_offsets[min(bin + 1, digit.bins)];
  offsets[key] = lower_bound(low, high, key, [&](int i) {
    return kKeyed ? KeyedList{sorted}[i].key : keys(list[i]).value;
  });
}

}  // namespace ck
