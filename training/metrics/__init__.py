"""The metrics of both papers, and the suites of `leo eval` that use them."""
