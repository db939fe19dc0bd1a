// Finds keys and values in their pages. Heads from `kv_heads` on are the values'.
layout(constant_id = 0) const int kDims = kDimRun;  // With the padding.
layout(constant_id = 1) const bool kInt8 = false;

const int kVectorBytes = kDims * (kInt8 ? 1 : 2);

Address page_of(Address table, int slot) { return WordPairs(table).at[slot / kPageSlots]; }

Address vector_in(Address page, int head, int slot) {
  return after(page, (head * kPageSlots + slot % kPageSlots) * kVectorBytes);
}

Floats scale_in(Address page, int kv_heads, int head, int slot) {
  return Floats(after(page, 2 * kv_heads * kPageSlots * kVectorBytes + 4 * (head * kPageSlots + slot % kPageSlots)));
}
