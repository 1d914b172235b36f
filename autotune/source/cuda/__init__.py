"""CUDA for the front end.

`to_opencl` spells a kernel as OpenCL C, so that one parser and one set of rewrites serve both languages. C++ that has
no such spelling fails to parse. `from_opencl` spells a rewritten kernel as CUDA again.
"""
