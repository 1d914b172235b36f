"""What to expect of the rewrites before any is tried. See docs/prior.md.

    baseline (one trace) -> forecast (counters) -> limits (times) -> features -> trees (trained on other kernels)

`model.RewritePrior` is that chain as a search uses it, and `advice` puts it into words.
"""
