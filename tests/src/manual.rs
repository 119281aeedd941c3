//! Has rustdoc compile the Rust in the README and the guides.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    checks: "docs/checks.md",
    cudarc_and_raw_handles: "docs/cudarc-and-raw-handles.md",
    decode_loop: "docs/decode-loop.md",
    faster_graphs: "docs/faster-graphs.md",
    graphs: "docs/graphs.md",
    knowing_the_kernel: "docs/knowing-the-kernel.md",
    memory: "docs/memory.md",
    overlap_and_graphs: "docs/overlap-and-graphs.md",
    persistent_kernels: "docs/persistent-kernels.md",
    pipelines: "docs/pipelines.md",
    settings: "docs/settings.md",
    sharing_a_gpu: "docs/sharing-a-gpu.md",
    threads: "docs/threads.md",
}
