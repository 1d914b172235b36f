# cmake -B build && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.20)
project(saxpy C)

find_package(OpenCL REQUIRED)
execute_process(COMMAND autotune cmake-module OUTPUT_VARIABLE autotune_module
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include("${autotune_module}")

add_executable(saxpy main.c)
target_compile_features(saxpy PRIVATE c_std_99)
target_link_libraries(saxpy PRIVATE OpenCL::OpenCL)
autotune_add_kernel(saxpy SPACE saxpy.toml SIZES n=4096,65536 VERIFY_SIZES n=50001 OPTIONS --counters none)

enable_testing()
add_test(NAME tuned_size COMMAND saxpy "${CMAKE_CURRENT_SOURCE_DIR}/saxpy.cl" 65536)
add_test(NAME other_size COMMAND saxpy "${CMAKE_CURRENT_SOURCE_DIR}/saxpy.cl" 50001)
