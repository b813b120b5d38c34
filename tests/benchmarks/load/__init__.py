"""The benchmarks of docs/performance.md. They read /proc, so they need Linux."""
