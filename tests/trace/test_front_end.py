"""What the front end reads, before any rewriting."""

import pytest

from autotune.source.front_end import FrontEnd


def parsed(folder, source, options=(), **more):
    (folder / "k.cl").write_text(source)
    return FrontEnd(folder / "k.cl", [], options, {}, **more).parsed


@pytest.mark.parametrize("options", [[], ["-cl-std=CL2.0"], ["-cl-std=CL3.0"]])
def test_later_versions_and_extensions(tmp_path, options):
    source = """
        __global atomic_int calls = ATOMIC_VAR_INIT(0);
        float first(const float *p) { return *p; }
        __kernel void k(__global atomic_uint *n, __global float *y, __global uint *u, read_write image2d_t image) {
            size_t i = get_global_linear_id() + get_enqueued_local_size(0) + get_sub_group_local_id();
            atomic_fetch_add_explicit(n, 1, memory_order_relaxed, memory_scope_device);
            atomic_fetch_add(&calls, ctz(u[0]));
            work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_work_group);
            sub_group_barrier(CLK_LOCAL_MEM_FENCE);
            y[i] = work_group_reduce_add(first(y)) + sub_group_shuffle_xor(*to_global(y), 1) + sub_group_ballot(1).x;
            intel_sub_group_block_write2(u, intel_sub_group_shuffle(intel_sub_group_block_read2(u), 0));
            write_imagef(image, (int2)(0), read_imagef(image, (int2)(1)));
            asm volatile("mov.u32 %0, %%laneid;" : "=r"(u[1]));
        }"""
    found = parsed(tmp_path, source, options)
    assert (found.first_error, found.dialect) == (None, "generic")
    assert found.parameter_types("k")[0].target.pointer == "atomic_uint __global *"


def test_feature_tests_are_answered_by_the_devices_compiler(each_bench, tmp_path):
    (tmp_path / "there.h").touch()
    source = """
        #ifndef __has_builtin
        #define __has_builtin(name) 0
        #endif
        #define HAS(name) __has_attribute(name)
        #define VERSION __OPENCL_C_VERSION__
        #if defined(__has_include) && __has_include("there.h") && !__has_include(<sys/gone.h>) && VERSION >= 120
        #if __has_builtin(__builtin_clz) && !__has_builtin(__builtin_none) && HAS(overloadable) && !HAS(none)
        #if __has_extension(c_static_assert) && !__has_feature(none) && INT_MAX == 2147483647 && defined(FLT_MAX)
        __constant float right = FLT_MAX;
        #endif
        #endif
        #endif"""
    found = parsed(tmp_path, source, predefined=each_bench.runtime.predefined_macros)
    assert (found.first_error, [node.name for node in found.declarations]) == (None, ["right"])


@pytest.mark.parametrize(("options", "name"), [([], "double"), (["-cl-single-precision-constant"], "float")])
def test_an_option_sets_the_type_of_constants(tmp_path, options, name):
    [variable] = parsed(tmp_path, "__constant int x = 0.5 * 2;", options).declarations
    assert variable.initializer.bare.type.name == name
