"""What every other package stands on: errors, batch types, random numbers, SIMD lanes and the JIT wrapper."""
