// Reading a large buffer of zeros empties the caches and leaves clean lines.
// Writing one would leave dirty lines, for the next kernel to write back in its own time.
__kernel void sweep(__global uint4 *lines) {
    const uint4 v = lines[get_global_id(0)];
    if (v.x | v.y | v.z | v.w) lines[0] = 0;
}
