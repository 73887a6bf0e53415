// What a kernel computes. _blocks/passes.py holds the same values.
#pragma once

namespace ck {

// kGradientAtOutput is given the forward pass's result in the place of x.
enum Pass { kValue, kGradient, kGradientAtOutput };

}  // namespace ck
